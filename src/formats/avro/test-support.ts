// A schema registry on loopback, after Confluent's documented API.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

export const record = (fields: Record<string, unknown>, name = "R") => ({
  type: "record",
  name,
  fields: Object.entries(fields).map(([name, type]) => ({ name, ...(type.field ?? { type }) })),
});

/** For `record`: a field with more than a type. */
export const field = (type: unknown, rest: object) => ({ field: { type, ...rest } });

export async function startRegistry(authorization?: string) {
  const registry = {
    url: "",
    /** By id, less one. */
    schemas: [] as { schema: string; schemaType?: string; references?: object[] }[],
    subjects: new Map<string, number[]>(),
    requests: [] as string[],
    /** How many of the next requests fail. */
    failures: 0,
    hangs: false,
    readOnly: false,
  };

  function answer(method: string, [root, name, versions, version]: string[], body): [number, object] {
    const error = (code: number, message: string) => [Number(String(code).slice(0, 3)), { error_code: code, message }];
    const ids = registry.subjects.get(name) ?? [];
    if (method === "GET" && (root === "schemas" || root === "subjects")) {
      const found = registry.schemas[(root === "schemas" ? Number(versions) : ids[Number(version) - 1]) - 1];
      return found ? [200, found] : error(root === "schemas" ? 40403 : 40401, "Not found");
    }
    if (root !== "subjects") return error(404, "HTTP 404 Not Found");
    const id = ids.find((each) => registry.schemas[each - 1].schema === body.schema);
    if (id) return [200, { id }];
    if (!versions) return error(ids.length > 0 ? 40403 : 40401, "Not found");
    if (registry.readOnly) return error(40301, "User is denied operation Write");
    // Of backward compatibility, this knows one rule: a new field needs a default.
    const last = ids.length > 0 && JSON.parse(registry.schemas[ids.at(-1) - 1].schema);
    const isBreaking = (own) => !("default" in own) && !last.fields.some((other) => other.name === own.name);
    const added = last && JSON.parse(body.schema).fields.find(isBreaking);
    if (added) return error(409, `READER_FIELD_MISSING_DEFAULT_VALUE: ${added.name}`);
    registry.subjects.set(name, [...ids, registry.schemas.push(body)]);
    return [200, { id: registry.schemas.length }];
  }

  const server = createServer(async (request, response) => {
    const body = JSON.parse((await text(request)) || "{}");
    registry.requests.push(`${request.method} ${request.url}`);
    if (registry.hangs) return;
    const path = request.url.split("?")[0].split("/").slice(1).map(decodeURIComponent);
    let reply = [401, { error_code: 401, message: "Unauthorized" }];
    if (registry.failures > 0) {
      registry.failures--;
      reply = [500, { error_code: 50001, message: "Error in the backend data store" }];
    } else if (request.headers.authorization === authorization) reply = answer(request.method, path, body);
    response.writeHead(reply[0]).end(JSON.stringify(reply[1]));
  }).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  registry.url = `http://127.0.0.1:${server.address().port}`;
  return registry;
}
