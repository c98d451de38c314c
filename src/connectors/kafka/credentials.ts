// A connection's options as a worker uses them, with each secret's value in the place of its reference.
import { badArgument, isOneSecret, revealSecrets } from "../kit/index.ts";
import { type OAuthClient, oauthOptions, tokensFrom } from "./oauth.ts";
import { type Address, addressesOf } from "./options.ts";
import type { KafkaConnection, KafkaOAuth } from "./types.ts";

type Sasl = Exclude<KafkaConnection["sasl"], KafkaOAuth | undefined>;

/** A table may keep all of its JAAS entry in one secret. The entry then gives the user name and the password. */
export type TableSasl = Sasl & { jaas?: string };

/** A table's extensions are in its JAAS entry, which only a worker may be able to read. */
type TableOAuth = KafkaOAuth & { extensionsOf?(): Record<string, string> };

export function seedsOf({ brokers }: KafkaConnection): Address[] {
  const seeds = addressesOf([brokers].flat().map(revealSecrets));
  if (seeds.length > 0) return seeds;
  throw badArgument(`The Kafka brokers in ${brokers} are not valid.`, 'Give host and port, such as "localhost:9092".');
}

export function credentialsOf({ tls, sasl }: KafkaConnection): { tls?: object; sasl?: object } {
  const secured = tls === true ? {} : tls ? revealed(tls) : undefined;
  if (sasl?.mechanism === "OAUTHBEARER")
    return { tls: secured, sasl: oauthOptions({ extensions: (sasl as TableOAuth).extensionsOf?.(), ...sasl }) };
  const jaas = (sasl as TableSasl | undefined)?.jaas;
  const login = jaas === undefined ? undefined : loginOf(revealSecrets(jaas));
  if (jaas !== undefined && !login) throw badArgument(`${jaas} holds no user name and password.`, JAAS_FORM);
  return {
    tls: secured,
    sasl: login ? { mechanism: sasl?.mechanism, ...login } : sasl && revealed(sasl),
  };
}

export const JAAS_FORM = 'Give an entry such as PlainLoginModule required username="…" password="…";';

export const OAUTH_JAAS_FORM = 'Give an entry such as OAuthBearerLoginModule required clientId="…" clientSecret="…";';

/** A table's login with client credentials. Undefined if the entry, which may be one secret, is seen to lack them. */
export function oauthOf(url: string, jaas: string): KafkaOAuth | undefined {
  const entries = (): Map<string, string> => entriesOf(isOneSecret(jaas) ? revealSecrets(jaas) : jaas);
  const isWhole = (given: Map<string, string>): boolean => Boolean(given.get("clientId") && given.get("clientSecret"));
  if (!isOneSecret(jaas) && !isWhole(entries())) return undefined;
  const login: OAuthClient["login"] = () => {
    const given = entries();
    if (!isWhole(given)) throw badArgument(`${jaas} holds no clientId and clientSecret.`, OAUTH_JAAS_FORM);
    const [clientId, clientSecret, scope] = ["clientId", "clientSecret", "scope"].map((name) =>
      revealSecrets(given.get(name) ?? ""),
    );
    return { clientId, clientSecret, scope };
  };
  const extensionsOf = (): Record<string, string> =>
    Object.fromEntries(
      [...entries()].flatMap(([name, value]) => (name.startsWith("extension_") ? [[name.slice(10), value]] : [])),
    );
  const sasl: TableOAuth = { mechanism: "OAUTHBEARER", token: tokensFrom({ url, login }), extensionsOf };
  return sasl;
}

function entriesOf(jaas: string): Map<string, string> {
  return new Map(
    [...jaas.matchAll(/(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))/g)].map(
      ([, name, double, single, bare]) => [name, (double ?? single ?? bare).replace(/\\(.)/g, "$1")],
    ),
  );
}

export function loginOf(jaas: string): Omit<Sasl, "mechanism"> | undefined {
  const given = entriesOf(jaas);
  const [username, password] = [given.get("username"), given.get("password")];
  return username && password ? { username, password } : undefined;
}

function revealed(options: object): object {
  return Object.fromEntries(
    Object.entries(options).map(([name, value]) => [name, typeof value === "string" ? revealSecrets(value) : value]),
  );
}
