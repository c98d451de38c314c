import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { serverOf } from "../connectors/postgres/url.ts";
import { maskedSql } from "./mask.ts";
import { revealSecrets, secret, useSecretsFolder } from "./secret.ts";

afterEach(() => {
  vi.unstubAllEnvs();
  useSecretsFolder(undefined);
});

test("a secret comes from its file, or else from the environment", () => {
  const folder = mkdtempSync(join(tmpdir(), "millrace-secrets-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "FIRST"), "filed $&\n");
  vi.stubEnv("FIRST", "set");
  vi.stubEnv("SECOND", "set");
  useSecretsFolder(folder);
  expect(revealSecrets(`${secret("FIRST")}, ${secret("SECOND")}`)).toBe("filed $&, set");
  expect(() => revealSecrets(secret("THIRD_SECRET"))).toThrow(/THIRD_SECRET is not set/);
});

test.each(["MILLRACE_SECURITY_TOKEN", "millrace_url", "../key", "", ".."])("no secret is named %j", (name) => {
  expect(() => secret(name)).toThrow(/secret/);
  expect(() => revealSecrets(`\${secret:${name}}`)).toThrow(/secret/);
});

test("a secret is a whole PostgreSQL URL, or a part of one with any characters", () => {
  vi.stubEnv("PASSWORD", "a/b@c#");
  vi.stubEnv("HOST", "localhost:5433");
  vi.stubEnv("URL", "postgres://ann:x@localhost/shop");
  const { urls, place } = serverOf(`postgres://ann:${secret("PASSWORD")}@${secret("HOST")}/shop`, "a sink");
  expect([decodeURIComponent(new URL(urls[0]).password), place]).toEqual([
    "a/b@c#",
    "PostgreSQL at localhost:5433/shop",
  ]);
  expect(serverOf(secret("URL"), "a sink").place).toBe("PostgreSQL at localhost/shop");
});

test.each([
  ["'password' = 'it''s', 'topic' = 't'", "'password' = '******', 'topic' = 't'"],
  ["'password' =\n 'one\ntwo')", "'password' =\n '******'\n)"],
  ["'topic' = 't, 'password' = 'x')", "'topic' = 't, 'password' = '******')"],
  ["'password' = 'it's mine', 'topic' = 't'", "'password' = '******', 'topic' = 't'"],
  [
    "'password' 'x', password' = 'y', 'password = 'z'",
    "'password' '******', password' = '******', 'password = '******'",
  ],
  [`"ssl.key.password" = 'x'`, `"ssl.key.password" = '******'`],
  ["'password' = /* new */ -- one\n E'x y')", "'password' = /* new */ -- one\n E'******')"],
  ["'jaas' = 'M username='a' password='x';')", "'jaas' = '******')"],
  ["'password' = $$x y$$)", "'password' = ******)"],
  [
    `WHERE token = 'x' OR "token" = 'y' OR kind IN ('token', 'z')`,
    `WHERE token = 'x' OR "token" = 'y' OR kind IN ('token', 'z')`,
  ],
  [`'password' = "wrong quotes")`, "'password' = ******)"],
  ["'url' = 'postgres://ann:p@ss@db/shop'", "'url' = 'postgres://ann:******@db/shop'"],
  [
    "'url' = 'jdbc:postgresql://db/shop?password=x&ssl=true'",
    "'url' = 'jdbc:postgresql://db/shop?password=******&ssl=true'",
  ],
  [`'password' = '${secret("NAME")}'`, `'password' = '${secret("NAME")}'`],
  [`'url' = 'postgres://ann:${secret("NAME")}@db'`, `'url' = 'postgres://ann:${secret("NAME")}@db'`],
])("%j is masked as %j", (text, masked) => {
  expect(maskedSql(text)).toBe(masked);
});
