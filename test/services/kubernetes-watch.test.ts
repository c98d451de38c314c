import { readFileSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../src/base/clock.ts";
import type { MillraceError } from "../../src/base/errors.ts";
import { Config } from "../../src/config/config.ts";
import { openKubernetes } from "../../src/ha/kubernetes/index.ts";
import { encodeStored } from "../../src/ha/stored-format.ts";
import { MemoryStorage } from "../../src/storage/memory.ts";
import { project } from "../support/files.ts";
import { until } from "../support/processes.ts";
import { selfSigned } from "./kubernetes-api.ts";
import { describeWith } from "./programs.ts";

const TOKEN = "secret-token";

function ledBy(epoch: number): object {
  const holder = { sessionId: `s${epoch}`, address: {}, leaseMs: 1_000, renewals: 0 };
  return { metadata: { uid: "u", resourceVersion: `${epoch}` }, data: { lease: encodeStored({ epoch, holder }) } };
}

/** Answers as the test tells it to, for what a real server cannot be made to do at will. */
async function scripted(lease = "300s") {
  const folder = project({ token: TOKEN });
  await selfSigned(folder, "ca", "-addext", "subjectAltName=IP:127.0.0.1");
  const api = { code: 200, body: ledBy(1), connections: 0, watches: [] as ServerResponse[] };
  const tls = { cert: readFileSync(join(folder, "ca.crt")), key: readFileSync(join(folder, "ca.key")) };
  const server = createServer(tls, (request, reply) => {
    if (!request.url?.includes("watch=true")) return void reply.writeHead(api.code).end(JSON.stringify(api.body));
    reply.flushHeaders();
    api.watches.push(reply);
  });
  server.on("connection", () => api.connections++).keepAliveTimeout = 0;
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  const port = `${(server.address() as AddressInfo).port}`;
  const backend = await openKubernetes(
    Config.defaults.with({ "high-availability.lease-duration": lease }),
    "scripted",
    { storage: new MemoryStorage(), folder: "log" },
    systemClock,
    {
      env: { KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: port },
      home: folder,
      serviceAccountFolder: folder,
    },
  );
  onTestFinished(async () => {
    await backend.close();
    server.close().closeAllConnections();
  });
  const [leaders, troubles]: [(string | undefined)[], string[]] = [[], []];
  const watch = () =>
    backend.watchLeader(
      (leader) => leaders.push(leader?.session.id),
      (error) => troubles.push((error as MillraceError).code),
    );
  const send = async (watchIndex: number, type: string, object: object) => {
    (await until("the watch is open", () => api.watches[watchIndex])).write(`${JSON.stringify({ type, object })}\n`);
  };
  return { api, backend, leaders, troubles, watch, send };
}

describeWith(["openssl"], "with a scripted Kubernetes API", () => {
  test("a watch reads again after 410 or an error, skips an older leader, and ends with its last watcher", async () => {
    const { api, leaders, troubles, watch, send } = await scripted();
    const stop = watch();
    await expect.poll(() => leaders).toEqual(["s1"]);
    api.body = ledBy(3);
    await send(0, "ERROR", { code: 410 });
    await send(1, "ADDED", ledBy(2));
    await send(1, "MODIFIED", ledBy(4));
    await send(1, "ERROR", { code: 500 });
    await send(2, "MODIFIED", ledBy(5));
    await expect.poll(() => leaders).toEqual(["s1", "s3", "s4", "s5"]);
    expect(troubles).toEqual(["KUBERNETES_UNAVAILABLE"]);
    stop();
    await until("the server has lost every watch", () => api.watches.every((reply) => reply.closed));
  });

  test("a watch that has gone silent is replaced", async () => {
    const { api, leaders, watch } = await scripted("2s");
    watch();
    await until("the watch is open", () => api.watches[0]);
    api.body = ledBy(2);
    await expect.poll(() => leaders).toEqual(["s1", "s2"]);
  });

  test("requests share a connection, and odd replies are errors that show no token", async () => {
    const { api, backend } = await scripted();
    for (let times = 0; times < 3; times++) await backend.list("jobs");
    expect(api.connections).toBe(1);

    for (const [code, body, expected] of [
      [404, { message: `no route for Bearer ${TOKEN}` }, "KUBERNETES_REFUSED"],
      [429, {}, "KUBERNETES_UNAVAILABLE"],
      [200, {}, "KUBERNETES_BAD_REPLY"],
      [200, { ...ledBy(1), padding: "x".repeat(9_000_000) }, "KUBERNETES_BAD_REPLY"],
    ] as const) {
      Object.assign(api, { code, body });
      const error = await backend.list("jobs").catch((error) => error);
      expect(error).toMatchObject({ code: expected, retry: "always", message: expect.not.stringContaining(TOKEN) });
    }
  });
});
