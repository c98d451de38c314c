// Every connector that a table can name. A new one is a folder beside this file, and a line here.
import { filesystemTable } from "./file-source/table.ts";
import { badTable, type DeclaredTable, nearest, type TableConnector, tableNotSupported } from "./kit/index.ts";

const CONNECTORS = new Map<string, TableConnector>([["filesystem", filesystemTable]]);

export function connectorOf({ options: { connector: name } }: DeclaredTable): TableConnector {
  const names = [...CONNECTORS.keys()].map((known) => `'${known}'`).join(" or ");
  if (name === undefined) throw badTable("The table has no 'connector'.", `Give it 'connector' = ${names}.`);
  const connector = CONNECTORS.get(name);
  if (connector) return connector;
  throw tableNotSupported(`The connector '${name}'`, `Use ${names}.`);
}

export function checkTable(table: DeclaredTable): void {
  const connector = connectorOf(table);
  const { connector: name, ...given } = table.options;
  for (const [key, value] of Object.entries(given)) {
    if (!Object.hasOwn(connector.options, key))
      throw badTable(
        `A table has no option '${key}'.`,
        `Did you mean '${nearest(key, Object.keys(connector.options))}'?`,
      );
    const [values, expected] = connector.options[key];
    if (!values.test(value)) throw badTable(`The option '${key}' cannot be '${value}'.`, `Give ${expected}.`);
  }
  const missing = connector.required.find((key) => !Object.hasOwn(given, key));
  if (missing)
    throw badTable(`The table has no '${missing}'.`, `Write WITH ('connector' = '${name}', ${connector.example}).`);
  connector.check?.(table);
}
