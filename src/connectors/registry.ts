// Every connector that a table can name. A new one is a folder beside this file, and a line here.
import { filesystemTable } from "./file-source/table.ts";
import { badTable, type DeclaredTable, optionProblem, type TableConnector, tableNotSupported } from "./kit/index.ts";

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
  const problem = optionProblem(given, connector.options, connector.required, "'");
  if (problem?.kind === "unknown") throw badTable(`A table has no option '${problem.name}'.`, problem.fix);
  if (problem?.kind === "wrong")
    throw badTable(`The option '${problem.name}' cannot be '${given[problem.name]}'.`, problem.fix);
  if (problem?.kind === "missing")
    throw badTable(
      `The table has no '${problem.name}'.`,
      `Write WITH ('connector' = '${name}', ${connector.example}).`,
    );
  connector.check?.(table);
}
