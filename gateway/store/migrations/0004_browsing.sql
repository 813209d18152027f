-- For the services `browser` and `web`: HOST:PORT pairs that need not be public, and debug ports of the owner's Chrome.
ALTER TABLE service_grants ADD COLUMN allowed_hosts TEXT NOT NULL DEFAULT '[]';
ALTER TABLE service_grants ADD COLUMN debug_ports TEXT NOT NULL DEFAULT '[]';
