// Logins with tokens, which the broker checks with its validator of unsecured JWTs.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { declare, readTable } from "../../src/connectors/test-support.ts";
import { consumed, contextOf, json, kafka, newTopic, opened, readAll, valuesOf } from "./support.ts";

function jwt(seconds: number, sub = "admin") {
  const now = Date.now() / 1000;
  const parts = [{ alg: "none" }, { sub, iat: now - 60, exp: now + seconds }];
  return `${parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".")}.`;
}

export function oauthTests() {
  const withToken = (token) => ({
    brokers: kafka.secureBrokers,
    tls: { ca: kafka.ca },
    sasl: { mechanism: "OAUTHBEARER", token, extensions: { pool: "a" } },
  });

  test("a transaction outlasts the token with which it began", async () => {
    const topic = await newTopic();
    const issued: number[] = [];
    const token = async () => {
      issued.push(Date.now());
      return jwt(3);
    };
    const { prepare, commit } = await opened({ topic, ...withToken(token) });
    const first = await prepare(1);
    const expiredMs = Date.now() + 3_000;
    await expect.poll(() => issued.at(-1), { timeout: 20_000 }).toBeGreaterThan(expiredMs);
    await commit(first);
    await commit(await prepare(2));
    await expect.poll(() => consumed(topic)).toEqual([1, 2]);
    expect(valuesOf(await readAll({ topics: topic, ...withToken(() => jwt(60)) }))).toEqual([1, 2]);
  });

  test("a token that is refused, or that does not come, is named", async () => {
    const topics = await newTopic(json(1));
    const failureOf = (token) =>
      readAll({ topics, ...withToken(token) }).catch(({ code, message }) => `${code} ${message}`);
    expect(await failureOf(() => jwt(-30))).toMatch(/^KAFKA_LOGIN .*invalid_token/);
    expect(await failureOf(() => ({ value: "hunter2" }))).toBe("KAFKA_LOGIN The token function of sasl gave no token.");
    expect(await failureOf(() => Promise.reject(new Error("locked")))).toMatch(/^KAFKA_LOGIN .*locked/);
    expect(await failureOf(() => jwt(60, "guest"))).toMatch(/^KAFKA_DENIED/);
  });

  test("a table gets one token for its connections, with its client's credentials", async () => {
    const requests: string[] = [];
    const server = createServer(async (request, response) => {
      requests.push(await text(request));
      const isKnown = request.headers.authorization === `Basic ${btoa('shop:hun"ter2')}`;
      response.statusCode = isKnown ? 200 : 401;
      response.end(JSON.stringify(isKnown ? { access_token: jwt(600), expires_in: 600 } : { error: "invalid_client" }));
    }).listen(0, "127.0.0.1");
    await once(server, "listening");
    onTestFinished(() => void server.close());
    vi.stubEnv("CLIENT_SECRET", 'hun"ter2');
    onTestFinished(() => void vi.unstubAllEnvs());
    const topic = await newTopic(json({ a: 1 }));
    const tableWith = (secret: string) =>
      declare("(a INT)", {
        connector: "kafka",
        topic,
        format: "json",
        "scan.bounded.mode": "latest-offset",
        "properties.bootstrap.servers": kafka.secureBrokers,
        "properties.security.protocol": "SASL_SSL",
        "properties.ssl.truststore.certificates": kafka.ca,
        "properties.sasl.mechanism": "OAUTHBEARER",
        "properties.sasl.oauthbearer.token.endpoint.url": `http://127.0.0.1:${(server.address() as AddressInfo).port}/token`,
        "properties.sasl.jaas.config": `OAuthBearerLoginModule required clientId="shop" clientSecret="${secret}" scope="a b";`,
      });
    expect(await readTable(tableWith(`\${secret:CLIENT_SECRET}`), contextOf())).toEqual([{ a: 1 }]);
    expect(requests).toEqual(["grant_type=client_credentials&scope=a+b"]);
    await expect(readTable(tableWith("wrong"), contextOf())).rejects.toThrow("the status 401 (invalid_client)");
  });
}
