// An HTTP server in front of a real S3 server, which gives some answers the way that other S3 servers do.
import { createServer, type IncomingMessage, request } from "node:http";
import type { AddressInfo } from "node:net";
import { onTestFinished } from "vitest";

export interface Answer {
  status: number;
  headers?: Record<string, string>;
  body?: string;
}

/** Requests that `answer` returns nothing for are passed on. Resolves to the value for `s3.endpoint`. */
export async function s3Front(port: number, answer: (request: IncomingMessage) => Answer | undefined | false) {
  const server = createServer((incoming, outgoing) => {
    const own = answer(incoming);
    if (own) return void incoming.resume().on("end", () => outgoing.writeHead(own.status, own.headers).end(own.body));
    const { method, url: path, headers } = incoming;
    const passed = request({ host: "127.0.0.1", port, method, path, headers }, (reply) =>
      reply.pipe(outgoing.writeHead(reply.statusCode as number, reply.headers)),
    );
    incoming.pipe(passed.on("error", () => outgoing.destroy()));
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

export function errorBody(code: string): string {
  return `<?xml version="1.0" encoding="UTF-8"?>\n<Error><Code>${code}</Code><Message>No</Message></Error>\n`;
}
