// The calls that Millrace makes to a schema registry with Confluent's API.
import { unescape as unescapeUrl } from "node:querystring";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, MillraceError, messageOf } from "../../base/errors.ts";
import { revealSecrets } from "../../base/secret.ts";
import { printable } from "../../base/show.ts";

/** Any text in it may be, or hold, a `secret()`. */
export interface RegistryConnection {
  /** The registry's URL, or several with commas between them. */
  url: string;
  /** `user:password`, for basic authentication. */
  userInfo?: string;
  /** A bearer token. */
  token?: string;
}

export interface RegisteredSchema {
  text: string;
  /** The schemas that define the names which it uses, each after those that it uses itself. */
  references: string[];
}

interface Reply {
  id?: number;
  schema?: string;
  schemaType?: string;
  references?: { subject: string; version: number }[];
  error_code?: number;
  message?: string;
}

interface Answer {
  status: number;
  body: Reply;
}

const TIMEOUT_MS = 10_000;
/** A hiccup is ridden out. A longer outage restarts the job, which shows it to the operator. */
const DELAYS_MS = [0, 100, 400];
const MAX_REPLY_BYTES = 16 * 2 ** 20;
const MAX_REFERENCES = 200;
const SCHEMA_NOT_FOUND = 40403;
const MEDIA_TYPE = "application/vnd.schemaregistry.v1+json";

export function isRegistryUrl(text: string): boolean {
  return text.split(",").every((each) => /^https?:\/\/[^?#]+$/i.test(each.trim()) && URL.canParse(each));
}

export class SchemaRegistry {
  readonly #connection: RegistryConnection;
  readonly #timeoutMs: number;

  constructor(connection: RegistryConnection, timeoutMs = TIMEOUT_MS) {
    this.#connection = connection;
    this.#timeoutMs = timeoutMs;
  }

  /** Throws a plain error if the id is that of no Avro schema, which is the fault of the message that has it. */
  async schema(id: number): Promise<RegisteredSchema> {
    const doing = `get schema ${id}`;
    const answer = await this.#ask(doing, `/schemas/ids/${id}`);
    if (answer.body.error_code === SCHEMA_NOT_FOUND) throw new Error(`the registry has no schema ${id}`);
    const { schemaType = "AVRO" } = answer.body;
    if (schemaType !== "AVRO") throw new Error(`its schema ${id} is ${printable(String(schemaType))}, not Avro`);
    const texts: string[] = [];
    const seen = new Set<string>();
    const collect = async (found: Answer): Promise<void> => {
      const { schema, references } = found.body;
      if (found.status !== 200 || typeof schema !== "string") throw this.#refusal(doing, found);
      for (const { subject, version } of references ?? []) {
        const path = `/subjects/${encodeURIComponent(subject)}/versions/${Number(version)}`;
        if (seen.has(path)) continue;
        if (seen.add(path).size > MAX_REFERENCES)
          throw this.#error("REFUSED", doing, `it has more than ${MAX_REFERENCES} references`, "Use fewer.");
        // A version that was deleted softly still defines the names of the messages that were written with it.
        await collect(await this.#ask(doing, `${path}?deleted=true`));
      }
      texts.push(schema);
    };
    await collect(answer);
    return { text: texts.pop() as string, references: [...new Set(texts)] };
  }

  /** The schema's id. One that the subject has already takes no right to write. */
  async register(subject: string, schema: string): Promise<number> {
    const doing = `register a schema under the subject "${subject}"`;
    const path = `/subjects/${encodeURIComponent(subject)}`;
    let answer = await this.#ask(doing, path, { schema });
    if (answer.status !== 200) answer = await this.#ask(doing, `${path}/versions`, { schema });
    const { status, body } = answer;
    if (status === 200 && Number.isInteger(body.id)) return body.id as number;
    if (status !== 409) throw this.#refusal(doing, answer);
    const fix =
      "Make the schema compatible with the subject's, give the subject's own as the schema, or use another subject.";
    throw this.#error("INCOMPATIBLE", doing, `it is incompatible with an earlier one (${said(answer)})`, fix);
  }

  async #ask(doing: string, path: string, content?: object): Promise<Answer> {
    const urls = revealSecrets(this.#connection.url);
    if (!isRegistryUrl(urls))
      throw this.#error("REFUSED", doing, "that is no URL", "Give http:// or https:// and a host.");
    let reason = "";
    for (const delayMs of DELAYS_MS) {
      if (delayMs > 0) await sleep(delayMs);
      for (const url of urls.split(",").map((each) => new URL(each))) {
        const authorization = this.#authorization(doing, url);
        try {
          const response = await fetch(url.origin + url.pathname.replace(/\/+$/, "") + path, {
            method: content ? "POST" : "GET",
            headers: { accept: `${MEDIA_TYPE}, application/json`, "content-type": MEDIA_TYPE, ...authorization },
            body: content && JSON.stringify(content),
            // Credentials go to the address that the user gave, and to no other.
            redirect: "manual",
            signal: AbortSignal.timeout(this.#timeoutMs),
          });
          const answer = { status: response.status, body: await bodyOf(response) };
          if (answer.status < 500 && answer.status !== 408 && answer.status !== 429) return answer;
          reason = said(answer);
        } catch (error) {
          // The code alone, since the message may quote an address that is a secret.
          const cause = (error as Error).cause ?? error;
          reason = codeOf(cause) ?? messageOf(cause);
          if (/CERT|SIGNATURE|^ERR_SSL_WRONG/.test(reason)) {
            const fix =
              "Check the URL. Name a private authority's certificate in NODE_EXTRA_CA_CERTS, on every machine.";
            throw this.#error("TLS", doing, reason, fix);
          }
        }
      }
    }
    throw this.#error("UNAVAILABLE", doing, reason, "If the registry is up, check its URL.");
  }

  #authorization(doing: string, url: URL): { authorization?: string } {
    const { userInfo, token } = this.#connection;
    if (token !== undefined) {
      const value = revealSecrets(token);
      if (/^[!-~]+$/.test(value)) return { authorization: `Bearer ${value}` };
      throw this.#error("LOGIN", doing, "the token has a space or a character that no token has", "Correct it.");
    }
    const inUrl = url.username && unescapeUrl(`${url.username}:${url.password}`);
    const login = userInfo === undefined ? inUrl : revealSecrets(userInfo);
    return login ? { authorization: `Basic ${Buffer.from(login).toString("base64")}` } : {};
  }

  #refusal(doing: string, answer: Answer): MillraceError {
    const { status, body } = answer;
    if (status === 401) return this.#error("LOGIN", doing, said(answer), "Check the user and password, or the token.");
    if (status === 403) return this.#error("DENIED", doing, said(answer), "Grant this user that right on the subject.");
    const fix = body.error_code ? "The registry's log may say more." : "Check that the URL is a schema registry's.";
    return this.#error("REFUSED", doing, said(answer), fix);
  }

  #error(kind: string, doing: string, reason: string, fix: string): MillraceError {
    const address = this.#connection.url.replace(/(^|\/\/)[^/]*@/g, "$1");
    return new MillraceError(`REGISTRY_${kind}`, {
      message: printable(`Could not ${doing} at the schema registry ${address}: ${reason}.`),
      fix,
      retry: kind === "UNAVAILABLE" ? "always" : "never",
    });
  }
}

function said({ status, body }: Answer): string {
  return `status ${status}${body.error_code && body.message ? `, ${String(body.message).slice(0, 2_000)}` : ""}`;
}

/** Empty unless the reply is a JSON object of a likely size. */
async function bodyOf(response: Response): Promise<Reply> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    size += chunk.length;
    if (size > MAX_REPLY_BYTES) return {};
    chunks.push(chunk);
  }
  try {
    return Object(JSON.parse(Buffer.concat(chunks).toString()));
  } catch {
    return {};
  }
}
