import { type AddressInfo, createServer, type Socket } from "node:net";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../base/clock.ts";
import { ignore } from "../../base/deferred.ts";
import { Config, type Settings } from "../../config/config.ts";
import { openZooKeeper } from "./index.ts";
import { Writer } from "./jute.ts";
import { getChildren } from "./messages.ts";
import { ZooKeeperSession } from "./session.ts";
import { readSettings } from "./settings.ts";

const TLS = { quorum: "127.0.0.1", "client.ssl.enabled": "true" };
const NOT_PEM = fileURLToPath(import.meta.url);

function configOf(settings: Settings): Config {
  const entries = Object.entries(settings).map(([key, text]) => [`high-availability.zookeeper.${key}`, text]);
  return Config.defaults.with(Object.fromEntries(entries));
}

test.each<[Settings, string]>([
  [{}, "quorum is not set"],
  [{ quorum: "127.0.0.1:70000" }, "port 70000"],
  [{ quorum: "127.0.0.1/a/../b" }, '".."'],
  [{ quorum: "127.0.0.1", "client.acl": "creator" }, "no identity"],
  [{ quorum: "127.0.0.1", "client.ssl.ca-file": NOT_PEM }, "TLS is off"],
  [{ ...TLS, "client.ssl.ca-file": `${NOT_PEM}.missing` }, "ENOENT"],
  [{ ...TLS, "client.ssl.ca-file": NOT_PEM }, "ca-file"],
  [{ ...TLS, "client.ssl.key-file": NOT_PEM }, "Only one of"],
])("bad options are named before any connection: %j", (settings, cause) => {
  expect(() => readSettings(configOf(settings), "c")).toThrow(
    expect.objectContaining({ code: "BAD_OPTION", message: expect.stringContaining(cause), fix: expect.any(String) }),
  );
});

test("a quorum may have default ports, IPv6 addresses and a chroot", () => {
  expect(readSettings(configOf({ quorum: "zk1, [::1]:2182,[::2]/a/b/" }), "c")).toMatchObject({
    servers: [
      { host: "zk1", port: 2181 },
      { host: "::1", port: 2182 },
      { host: "::2", port: 2181 },
    ],
    base: "/a/b/millrace/c",
  });
});

/** Grants any session, and then leaves all that arrives to `answer`. Resolves to its address. */
async function fakeServer(timeoutMs: number, answer: (socket: Socket, input: Buffer) => void): Promise<string> {
  const server = createServer((socket) => {
    socket.on("error", ignore).once("data", () => {
      socket.write(new Writer().int(0).int(timeoutMs).long(1n).bytes(Buffer.alloc(16)).frame());
      socket.on("data", (input: Buffer) => answer(socket, input));
    });
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void server.close());
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

const children = (xid: number): Buffer => new Writer().int(xid).long(1n).int(0).int(0).frame();

test.each<[string, (socket: Socket) => void, string]>([
  ["cut", (socket) => socket.end(children(1).subarray(0, 9)), "closed the connection"],
  ["oversized", (socket) => socket.write(Buffer.from([0x7f, 0xff, 0xff, 0xff])), "damaged reply"],
  ["misdirected", (socket) => socket.write(children(77)), "damaged reply"],
])("a reply that is %s fails its call, and nothing else", async (_, answer, cause) => {
  const backend = await openZooKeeper(configOf({ quorum: await fakeServer(60_000, answer) }), "c", systemClock);
  onTestFinished(() => backend.close());
  await expect(backend.get("jobs/a")).rejects.toMatchObject({
    code: "ZOOKEEPER_UNREACHABLE",
    message: expect.stringContaining(cause),
  });
});

test("a server that never finishes the handshake is given up, and named", async () => {
  const server = createServer((socket) => socket.on("error", ignore).resume());
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void server.close());
  const quorum = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const session = new ZooKeeperSession(
    { ...readSettings(configOf({ quorum }), "c"), sessionTimeoutMs: 600 },
    systemClock,
  );
  onTestFinished(() => session.close());
  await expect.poll(() => session.call(getChildren("/")).catch(String)).toContain(`${quorum}: no answer for 100 ms`);
});

test("a process that was busy reads what is waiting before it calls a server silent", async () => {
  const quorum = await fakeServer(3_000, (socket, input) => {
    const xid = input.readInt32BE(4);
    if (xid < 0) return;
    socket.write(children(xid));
    if (xid === 1) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 800);
  });
  const session = new ZooKeeperSession(readSettings(configOf({ quorum }), "c"), systemClock);
  onTestFinished(() => session.close());
  expect(await session.call(getChildren("/"))).toEqual([]);
});
