// Opens a connection: both ends prove the cluster's token.
import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import { MillraceError } from "../base/errors.ts";
import type { SocketConnection } from "./socket-connection.ts";

// Each side proves that it holds the token, which is never sent:
//   server: greeting, nonce      client: nonce, proof      server: proof, or an empty frame to refuse
// The client proves first, so that merely connecting yields nothing to guess the token against.
const GREETING = Buffer.from("millrace/1");
const NONCE_BYTES = 16;
/** What a server with TLS sends to a plain client instead of the greeting. */
export const TLS_ONLY = Buffer.from("millrace/tls-only");
export const HANDSHAKE_TIMEOUT_MS = 5_000;

export async function greetClient(connection: SocketConnection, token: string): Promise<void> {
  const ours = randomBytes(NONCE_BYTES);
  connection.send(GREETING, ours);
  const reply = await connection.nextFrame();
  const theirs = reply.subarray(0, NONCE_BYTES);
  if (!equal(reply.subarray(NONCE_BYTES), proof(token, "client", ours, theirs))) {
    connection.send();
    throw new Error("the client did not prove the token");
  }
  connection.send(proof(token, "server", ours, theirs));
  connection.trust();
}

export async function greetServer(connection: SocketConnection, token: string, place: string): Promise<void> {
  const greeting = await connection.nextFrame();
  if (greeting.equals(TLS_ONLY)) {
    throw new Error("it speaks only TLS. Give both sides the same security.ssl.internal.enabled");
  }
  if (!greeting.subarray(0, -NONCE_BYTES).equals(GREETING)) {
    throw new Error("what listens there is not Millrace, or is a release with another protocol");
  }
  const theirs = greeting.subarray(-NONCE_BYTES);
  const ours = randomBytes(NONCE_BYTES);
  connection.send(ours, proof(token, "client", theirs, ours));
  if (!equal(await connection.nextFrame(), proof(token, "server", theirs, ours))) {
    throw new MillraceError("UNAUTHORIZED", {
      message: `${place} does not share this process's security.token.`,
      fix: "Give every process of the cluster the same security.token.",
      retry: "always",
    });
  }
  connection.trust();
}

function proof(token: string, role: string, serverNonce: Buffer, clientNonce: Buffer): Buffer {
  return createHmac("sha256", token).update(role).update(serverNonce).update(clientNonce).digest();
}

function equal(a: Buffer, b: Buffer): boolean {
  return a.length === b.length && timingSafeEqual(a, b);
}
