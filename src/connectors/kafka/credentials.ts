// A connection's options as a worker uses them, with each secret's value in the place of its reference.
import { badArgument, revealSecrets } from "../kit/index.ts";
import { type Address, addressesOf } from "./options.ts";
import type { KafkaConnection } from "./types.ts";

type Sasl = NonNullable<KafkaConnection["sasl"]>;

/** A table may keep all of its JAAS entry in one secret. The entry then gives the user name and the password. */
export type TableSasl = Sasl & { jaas?: string };

export function seedsOf({ brokers }: KafkaConnection): Address[] {
  const seeds = addressesOf([brokers].flat().map(revealSecrets));
  if (seeds.length > 0) return seeds;
  throw badArgument(`The Kafka brokers in ${brokers} are not valid.`, 'Give host and port, such as "localhost:9092".');
}

export function credentialsOf({ tls, sasl }: KafkaConnection): { tls?: object; sasl?: object } {
  const jaas = (sasl as TableSasl | undefined)?.jaas;
  const login = jaas === undefined ? undefined : loginOf(revealSecrets(jaas));
  if (jaas !== undefined && !login) throw badArgument(`${jaas} holds no user name and password.`, JAAS_FORM);
  return {
    tls: tls === true ? {} : tls ? revealed(tls) : undefined,
    sasl: login ? { mechanism: sasl?.mechanism, ...login } : sasl && revealed(sasl),
  };
}

export const JAAS_FORM = 'Give an entry such as PlainLoginModule required username="…" password="…";';

export function loginOf(jaas: string): Omit<Sasl, "mechanism"> | undefined {
  const given = new Map(
    [...jaas.matchAll(/(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))/g)].map(
      ([, name, double, single, bare]) => [name, (double ?? single ?? bare).replace(/\\(.)/g, "$1")],
    ),
  );
  const [username, password] = [given.get("username"), given.get("password")];
  return username && password ? { username, password } : undefined;
}

function revealed(options: object): object {
  return Object.fromEntries(
    Object.entries(options).map(([name, value]) => [name, typeof value === "string" ? revealSecrets(value) : value]),
  );
}
