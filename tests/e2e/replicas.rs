//! The control store in PostgreSQL, and replicas that share it.

mod choosing;
mod haproxy;
mod serving;
mod suite;
