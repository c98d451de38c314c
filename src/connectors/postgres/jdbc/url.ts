// Turns the options of a 'jdbc' table into a PostgreSQL URL and a table's name.
import { badTable, revealSecrets, tableNotSupported } from "../../kit/index.ts";
import type { TableName } from "./names.ts";

const JDBC_URL = /^jdbc:postgresql:(?:\/\/([^/?]*)\/?)?([^?]*)(?:\?(.*))?$/s;
const FORM = "Write 'url' = 'jdbc:postgresql://host:5432/database'.";
const NAME = String.raw`("(?:[^"\0]|"")+"|[^".\0]+)`;
const QUALIFIED = new RegExp(`^(?:${NAME}\\.)?${NAME}$`);
const MAX_NAME_BYTES = 63;

/** The driver's parameters, with the client's names for them. */
const PASSED = new Map([
  ...["sslmode", "ssl", "sslrootcert", "sslcert", "sslkey", "options"].map((name) => [name, name] as const),
  ["ApplicationName", "application_name"],
]);
/** These tune Java's driver, and change no result. */
const IGNORED =
  /^(reWriteBatchedInserts|stringtype|prepareThreshold|defaultRowFetchSize|tcpKeepAlive|(connect|socket|login)Timeout)$/;

/** The reference to a secret stays as it is, and the rest of the text is escaped. */
function escaped(text: string): string {
  return text.replace(/(\$\{secret:[^}]*\})|./gsu, (own, secret) => secret ?? encodeURIComponent(own));
}

/** Refuses what is wrong with a URL, as far as that can be told without its secrets. */
export function checkUrl(options: Record<string, string>): void {
  if (!options.url.startsWith("${secret:")) convert(options.url, options);
}

/** For a worker. */
export function urlOf(options: Record<string, string>): string {
  const { url } = options;
  return convert(url.startsWith("${secret:") ? revealSecrets(url) : url, options, true);
}

/** No message shows the URL, which may hold a password. */
function convert(url: string, { username, password }: Record<string, string>, isRevealed = false): string {
  // One secret can then serve jobs in TypeScript too.
  const match = JDBC_URL.exec(isRevealed ? url.replace(/^postgres(ql)?:(?=\/\/)/, "jdbc:postgresql:") : url);
  if (!match) throw tableNotSupported("A 'url' that does not start with jdbc:postgresql:", FORM);
  const [, authority = "", database, query = ""] = match;
  const [, login = "", host] = /^(?:(.*)@)?(.*)$/s.exec(authority) as RegExpExecArray;
  if (host.includes(",")) throw tableNotSupported("A 'url' with several hosts", "Give the address of the primary.");
  let [user, ...secret] = login.split(":");
  const parameters: string[] = [];
  for (const [name, ...rest] of query.split("&").flatMap((pair) => (pair ? [pair.split("=")] : []))) {
    const value = rest.join("=");
    if (name === "user") user = value;
    else if (name === "password") secret = [value];
    else if (name === "currentSchema") parameters.push(`options=-csearch_path%3D${value}`);
    else if (PASSED.has(name)) parameters.push(`${PASSED.get(name)}=${name === "ssl" ? value || "true" : value}`);
    else if (!IGNORED.test(name))
      throw badTable(
        `The 'url' has ${/^\w{1,40}$/.test(name) ? `the parameter ${name}, which` : "a parameter that"} is not known.`,
        `It may have user, password, currentSchema, ${[...PASSED.keys()].join(", ")}.`,
      );
  }
  const credentials = [
    username === undefined ? user : escaped(username),
    password === undefined ? secret.join(":") : escaped(password),
  ];
  return `postgres://${credentials.join(":")}@${host || "localhost"}/${database}?${parameters.join("&")}`;
}

export function tableNameOf({ "table-name": given }: Record<string, string>): TableName {
  const parts = QUALIFIED.exec(given)?.slice(1).filter(Boolean) ?? [];
  const table = parts.map((part) => (part[0] === '"' ? part.slice(1, -1).replaceAll('""', '"') : part));
  if (table.length > 0 && table.every((part) => Buffer.byteLength(part) <= MAX_NAME_BYTES))
    return { table, folds: true };
  throw badTable(
    `The option 'table-name' cannot be '${given}'.`,
    `Give table or schema.table, each of up to ${MAX_NAME_BYTES} bytes. Put a name that has a dot in double quotes.`,
  );
}
