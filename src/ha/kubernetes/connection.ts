// Sends requests to the Kubernetes API server over kept connections.
import type { IncomingMessage } from "node:http";
import { Agent, request } from "node:https";
import { isIP } from "node:net";
import { checkServerIdentity } from "node:tls";
import { codeOf, isMillraceError } from "../../base/errors.ts";
import type { Scope } from "../../base/scope.ts";
import type { Credentials } from "./credentials.ts";
import { badReply, connectionError } from "./errors.ts";

/** A ConfigMap holds 1 MiB, and JSON spends up to six bytes on one. */
export const MAX_REPLY_BYTES = 8 * 1024 * 1024;
// Load balancers forget idle connections without a word, some of them after a minute.
const IDLE_SOCKET_MS = 30_000;

export interface Call {
  method: "GET" | "POST" | "PUT";
  path: string;
  body?: string;
  /** Keeps the reply open past the deadline, on a socket of its own. */
  streams?: boolean;
}

export interface Reply {
  code: number;
  /** The reply's body. Undefined if it is not JSON. */
  json: unknown;
  /** The request went out twice, and the first may have been carried out. */
  resent: boolean;
}

/** HTTPS to the API server, with a deadline on every request. */
export class Connection {
  readonly #scope: Scope;
  readonly #credentials: Credentials;
  readonly #deadlineMs: number;
  readonly #requests: Agent;
  readonly #streams: Agent;

  constructor(scope: Scope, credentials: Credentials, deadlineMs: number) {
    this.#scope = scope;
    this.#credentials = credentials;
    this.#deadlineMs = deadlineMs;
    const { secureContext, verifiesServer, serverName } = credentials;
    const tls = {
      secureContext,
      rejectUnauthorized: verifiesServer,
      ...(serverName && !isIP(serverName) && { servername: serverName }),
      checkServerIdentity: ((host, peer) =>
        checkServerIdentity(serverName ?? host, peer)) as typeof checkServerIdentity,
    };
    this.#requests = new Agent({ ...tls, keepAlive: true, timeout: IDLE_SOCKET_MS });
    this.#streams = new Agent(tls);
    scope.onClose(() => this.#requests.destroy());
  }

  async send(call: Call): Promise<Reply> {
    const scope = this.#scope.child();
    try {
      const { reply } = await this.open(scope, call);
      return reply;
    } finally {
      scope.close();
    }
  }

  /** Gives a `stream` if the call asks for one and succeeds. Closing `scope` ends it. */
  async open(scope: Scope, call: Call): Promise<{ reply: Reply; stream?: IncomingMessage }> {
    const exchange = async (): Promise<{ reply: Reply; stream?: IncomingMessage }> => {
      const token = this.#credentials.token();
      let message = await this.#request(scope, call, token);
      const resent = !message;
      while (!message) message = await this.#request(scope, call, token);
      const code = message.statusCode ?? 0;
      if (call.streams && code === 200) return { reply: { code, json: undefined, resent }, stream: message };
      const text = await this.#readAll(message);
      // A refusal's words go into errors, and a proxy may have quoted our headers in them.
      const json = parseJson(code >= 300 && token ? text.replaceAll(token, "(the token)") : text);
      return { reply: { code, json, resent } };
    };
    try {
      scope.throwIfClosed();
      return await scope.within(this.#deadlineMs, exchange(), () => new Error(`no answer in ${this.#deadlineMs} ms`));
    } catch (error) {
      throw isMillraceError(error) ? error : connectionError(this.#credentials, error);
    }
  }

  /** Sends the request once. Undefined if a kept socket turns out to have been closed. Each such try uses one up. */
  #request(scope: Scope, call: Call, token: string | undefined): Promise<IncomingMessage | undefined> {
    scope.throwIfClosed();
    const headers = {
      accept: "application/json",
      "user-agent": "millrace",
      ...(token && { authorization: `Bearer ${token}` }),
      ...(call.body && { "content-type": "application/json" }),
    };
    const options = { method: call.method, headers, agent: call.streams ? this.#streams : this.#requests };
    return new Promise((resolve, reject) => {
      const outgoing = request(`${this.#credentials.server}${call.path}`, options, resolve);
      // Once the reply has been read to its end, this leaves the socket alone.
      scope.onClose(() => outgoing.destroy());
      outgoing.on("error", (error) => {
        const stale = outgoing.reusedSocket && ["ECONNRESET", "EPIPE"].includes(codeOf(error) ?? "");
        if (stale) resolve(undefined);
        else reject(error);
      });
      outgoing.end(call.body);
    });
  }

  async #readAll(message: IncomingMessage): Promise<string> {
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of message as AsyncIterable<Buffer>) {
      bytes += chunk.length;
      if (bytes > MAX_REPLY_BYTES) throw badReply(this.#credentials, "is too large");
      chunks.push(chunk);
    }
    return Buffer.concat(chunks).toString();
  }
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
