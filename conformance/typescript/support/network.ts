/** Loopback listeners, and a `fetch` that takes them for public hosts. */

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type OutgoingHttpHeaders, request, type RequestListener, type Server } from "node:http";
import type { AddressInfo } from "node:net";

import type { Machine } from "./machine.ts";
import { patience } from "./waiting.ts";

export type Fetch = (url: string | URL, init?: RequestInit) => Promise<Response>;

/** Plays DNS and TLS: a request for `https://HOST` goes to the loopback port that `portOf` gives, or nowhere. */
export function internet(portOf: (host: string) => Promise<number | undefined>): Fetch {
  return async (address, init) => {
    const url = new URL(address);
    const port = url.protocol === "https:" ? await portOf(url.host) : undefined;
    assert.ok(port, `Nothing on the internet answers at ${url.href}`);
    const signal = AbortSignal.any([patience(), ...(init?.signal ? [init.signal] : [])]);
    const local = `http://127.0.0.1:${String(port)}${url.pathname}${url.search}`;
    return fetch(local, { ...init, redirect: "manual", signal });
  };
}

/** Serves until the test ends, and gives the port. */
export function listen(machine: Machine, listener: RequestListener): Promise<number> {
  const server = createServer(listener);
  machine.defer(() => close(server));
  return open(server);
}

/** The owner's own proxy, which has the public name `host`. */
export function reverseProxy(machine: Machine, host: string, port: number): Promise<number> {
  return proxy(machine, () => ({ port, headers: { host, "x-forwarded-proto": "https" } }));
}

/** Passes each request on to the port that `target` gives, with its headers on top, and streams the response back. */
export function proxy(machine: Machine, target: () => { port: number; headers: OutgoingHttpHeaders }): Promise<number> {
  return listen(machine, (incoming, outgoing) => {
    const { port, headers: added } = target();
    const headers = { ...incoming.headers, ...added };
    const { method, url: path } = incoming;
    const onward = request({ host: "127.0.0.1", port, agent: false, method, path, headers });
    onward.on("response", (answer) => {
      outgoing.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
      answer.pipe(outgoing);
    });
    onward.on("error", () => outgoing.destroy());
    outgoing.on("close", () => onward.destroy());
    incoming.pipe(onward);
  });
}

/** For a program that must be told its port beforehand. */
export async function freePort(): Promise<number> {
  const server = createServer();
  const port = await open(server);
  await close(server);
  return port;
}

async function open(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

async function close(server: Server): Promise<void> {
  server.close().closeAllConnections();
  await once(server, "close");
}
