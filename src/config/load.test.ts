import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { OPTION_NAMES } from "./config.ts";
import { type ConfigSources, loadConfig, variableOf } from "./load.ts";

function yaml(content: string | Buffer): string {
  const folder = mkdtempSync(join(tmpdir(), "millrace-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "config.yaml"), content);
  return join(folder, "config.yaml");
}

function load(sources: Partial<ConfigSources>) {
  return loadConfig({ env: {}, warn: (message) => expect.unreachable(message), ...sources });
}

test("the command line wins over the environment, that over the file, and that over the default", async () => {
  const file = yaml("rest.port: 1");
  const env = { MILLRACE_REST_PORT: "2" };
  const configs = await Promise.all(
    [{}, { file }, { file, env }, { file, env, defines: ["rest.port=3", "rest.port=4"] }].map(load),
  );
  expect(configs.map((config) => config.get("rest.port"))).toEqual([8081, 1, 2, 4]);
});

test("the variables that Kubernetes injects for a Service are ignored", async () => {
  const env = {
    MILLRACE_REST_PORT: "tcp://10.0.0.1:8081",
    MILLRACE_REST_SERVICE_HOST: "10.0.0.1",
    MILLRACE_PORT_8081_TCP_PROTO: "tcp",
  };
  expect((await load({ env })).isSet("rest.port")).toBe(false);
});

test("each key has a variable of its own, which an error names", async () => {
  const keyOfVariable = new Map([...OPTION_NAMES].map(([name, key]) => [variableOf(name), key]));
  for (const [name, key] of OPTION_NAMES) expect(keyOfVariable.get(variableOf(name))).toBe(key);
  await expect(load({ env: { MILLRACE_HEARTBEAT_TIMEOUT: "soon" } })).rejects.toThrow(/^MILLRACE_HEARTBEAT_TIMEOUT: /);
});

test("-D splits at the first equals sign, and needs one", async () => {
  expect((await load({ defines: ["security.token=a=="] })).get("security.token")).toBe("a==");
  await expect(load({ defines: ["rest.port"] })).rejects.toMatchObject({ code: "BAD_OPTION" });
});

const NESTED = "rest:\n  port: 9000\nsupervisor.slots.ports:\n  - 1\n  - 2\nsecurity.token: 007é\n";

test("a file that is not UTF-8 is refused by name", async () => {
  await expect(load({ file: yaml(Buffer.from(NESTED, "latin1")) })).rejects.toThrow(/config\.yaml is not valid utf-8/);
});

test.each([
  ["nested keys", NESTED],
  ["flat keys", 'rest.port: "9000" # a comment\nsupervisor.slots.ports: [1, 2]\nsecurity.token: 007é'],
  ["a byte-order mark and CRLF", `\ufeff${NESTED.replaceAll("\n", "\r\n")}`],
  ["UTF-16", Buffer.from(`\ufeff${NESTED}`, "utf16le")],
  ["no-break spaces", NESTED.replaceAll(" ", "\u00a0").replace("rest:", "rest:\u00a0")],
])("a file with %s is read", async (_name, content) => {
  const config = await load({ file: yaml(content) });
  expect(config.get("rest.port")).toBe(9000);
  expect(config.get("supervisor.slots.ports")).toEqual([1, 2]);
  expect(config.get("security.token")).toBe("007é");
});

test("a no-break space inside a value stays", async () => {
  expect((await load({ file: yaml("security.token: a\u00a0b") })).get("security.token")).toBe("a\u00a0b");
});

test.each([
  ["rest:\n\tport: 1", /config\.yaml:2: this is not valid YAML/],
  ["rest.port=1", /config\.yaml:1: expected a key, a colon/],
  ["rest.port: 1\nrest:\n  port: 2", /config\.yaml:3: rest\.port is already set at .*:1/],
  ["\nrest.port: high", /config\.yaml:2: rest\.port cannot be "high"/],
])("the file %j is refused, with its line", async (content, message) => {
  await expect(load({ file: yaml(content) })).rejects.toThrow(message);
});

test("an error in a file does not quote a secret", async () => {
  const error = await load({ file: yaml('security.token: "hunter2') }).catch((caught) => caught);
  expect(error.code).toBe("BAD_CONFIG_FILE");
  expect(error.message).not.toContain("hunter2");
});
