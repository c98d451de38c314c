import {
  BIGINT,
  blobValue,
  DOUBLE,
  type DuckDBConnection,
  type DuckDBPreparedStatement,
  type DuckDBResult,
  HUGEINT,
  StatementType,
  timestampTZValue,
} from "@duckdb/node-api";
import { MillraceError } from "../../base/errors.ts";
import { DEFAULT_CATALOG, type Parameter, type QueryRequest, type Relation } from "../../protocol/sql.ts";
import { notSupported } from "../syntax/not-supported.ts";
import { quoteName, quoteText } from "../syntax/quoting.ts";
import { tokenize } from "../syntax/tokens.ts";
import { assertSoundGuess, guessedCsvPaths } from "./csv-guard.ts";
import { sqlError } from "./errors.ts";
import { scanOf } from "./file-tables.ts";
import { assertWhole } from "./packed-files.ts";
import { packedFilesOf } from "./read-files.ts";
import type { Sandbox } from "./sandbox.ts";

/** One request on a connection of its own. Its tables exist only within a transaction that is never committed. */
export class Query {
  readonly #connection: DuckDBConnection;
  readonly #request: QueryRequest;
  readonly #sandbox: Sandbox;

  constructor(connection: DuckDBConnection, request: QueryRequest, sandbox: Sandbox) {
    this.#connection = connection;
    this.#request = request;
    this.#sandbox = sandbox;
  }

  /** Parses and binds the user's query, and refuses anything but one SELECT. */
  async prepare(): Promise<DuckDBPreparedStatement> {
    const { query, params, relations, timeZone } = this.#request;
    if (timeZone !== "UTC") await this.#connection.run(`SET TimeZone = ${quoteText(timeZone)}`);
    const texts = [query, ...relations.flatMap((relation) => (relation.kind === "view" ? relation.query : []))];
    for (const text of texts) await assertWhole(await packedFilesOf(text, params, this.#sandbox, this.#connection));
    for (const path of texts.flatMap((text) => guessedCsvPaths(tokenize(text)))) {
      // Text that only looks like a path is left to the query, and so is any error that it would meet too.
      await assertSoundGuess(this.#connection, path).catch((error: unknown) => {
        if (error instanceof MillraceError) throw error;
      });
    }
    const broken = await this.#declareRelations();
    try {
      const statements = await this.#connection.extractStatements(query);
      const prepared = statements.count === 1 ? await statements.prepare(0) : undefined;
      if (prepared?.statementType === StatementType.SELECT) return prepared;
      throw notSupported(
        "A statement that is not one query",
        "A PIVOT must list its values, as in ON year IN (2000, 2001).",
      );
    } catch (error) {
      throw causeOf(sqlError(error, this.#sandbox, query), broken);
    }
  }

  /** Runs SQL that was built around the user's query. */
  async stream(statement: DuckDBPreparedStatement | string): Promise<DuckDBResult> {
    const prepared = typeof statement === "string" ? await this.#connection.prepare(statement) : statement;
    const { params } = this.#request;
    if (prepared.parameterCount !== params.length) {
      throw new MillraceError("SQL_BAD_PARAMETERS", {
        message: `The statement has ${prepared.parameterCount} parameters, but was given ${params.length} values.`,
        fix: "Give one value for each ? or $1, $2 and so on.",
      });
    }
    for (const [index, value] of params.entries()) bind(prepared, index + 1, value);
    return prepared.stream();
  }

  /** A relation that cannot be declared may not be meant at all. Its error is kept for when the query misses it. */
  async #declareRelations(): Promise<Map<string, MillraceError>> {
    const { relations, database } = this.#request;
    const broken = new Map<string, MillraceError>();
    if (relations.length === 0) return broken;
    const schemas = new Set([
      database,
      ...relations.flatMap((relation) => [relation.database, relation.kind === "view" ? relation.home : database]),
    ]);
    const done = [`BEGIN; ${[...schemas].map((schema) => `CREATE SCHEMA ${schemaOf(schema)};`).join(" ")}`];
    await this.#connection.run(done[0]);
    for (const relation of relations) {
      try {
        const sql = await this.#declaration(relation);
        await this.#connection.run(sql);
        done.push(sql);
      } catch (error) {
        const { code, message, fix } = causeOf(sqlError(error, this.#sandbox), broken);
        broken.set(
          relation.name.toLowerCase(),
          new MillraceError(code, { message: `The ${relation.kind} ${relation.name} cannot be read. ${message}`, fix }),
        );
        // Some errors end the transaction.
        await this.#connection.run(`ROLLBACK; ${done.join("\n")}`);
      }
    }
    await this.#connection.run(`USE ${schemaOf(database)}`);
    return broken;
  }

  async #declaration(relation: Relation): Promise<string> {
    const name = `${schemaOf(relation.database)}.${quoteName(relation.name)}`;
    if (relation.kind === "table")
      return `CREATE VIEW ${name} AS ${await scanOf(relation, this.#sandbox, this.#connection)};`;
    const columns = relation.columnNames ? `(${relation.columnNames.map(quoteName)})` : "";
    // DuckDB looks a view's names up beside the view, so one from another database gets a twin at home.
    const twin =
      relation.home === relation.database
        ? name
        : `${schemaOf(relation.home)}.${quoteName(`${relation.database}.${relation.name}`)}`;
    const view = `USE ${schemaOf(relation.home)}; CREATE VIEW ${twin} ${columns} AS ${relation.query}\n;`;
    return twin === name ? view : `${view} CREATE VIEW ${name} AS FROM ${twin};`;
  }
}

function causeOf(error: MillraceError, broken: ReadonlyMap<string, MillraceError>): MillraceError {
  const [, missing = ""] = /Table with name "?(.*?)"? does not exist/.exec(error.message) ?? [];
  return broken.get(missing.toLowerCase()) ?? error;
}

function schemaOf(database: string): string {
  return `${DEFAULT_CATALOG}.${quoteName(database)}`;
}

function bind(prepared: DuckDBPreparedStatement, index: number, value: Parameter): void {
  const bindInteger = (integer: bigint): void =>
    prepared.bindValue(index, integer, BigInt.asIntN(64, integer) === integer ? BIGINT : HUGEINT);
  if (typeof value === "number" && (value | 0) !== value) {
    if (Number.isSafeInteger(value)) bindInteger(BigInt(value));
    else prepared.bindValue(index, value, DOUBLE);
  } else if (value === null || typeof value !== "object") prepared.bindValue(index, value);
  else if (value.type === "double") prepared.bindDouble(index, Number(value.text));
  else if (value.type === "bytes") prepared.bindValue(index, blobValue(Buffer.from(value.text, "base64")));
  else if (value.type === "timestamp") prepared.bindValue(index, timestampTZValue(BigInt(value.text) * 1000n));
  else bindInteger(BigInt(value.text));
}
