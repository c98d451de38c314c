// Casts in SQL that never change a value. DuckDB's own would round a number, cut a time short or drop a field.
import { type DuckDBType, DuckDBTypeId as Id, VARCHAR } from "@duckdb/node-api";
import { INSTANT, INTEGER_BITS, type LogicalType, MAX_LENGTH, TIME, TIMESTAMP, typeText } from "../../schema/types.ts";
import { sameText } from "../catalog/catalog.ts";
import { duckTypeText } from "../syntax/data-types.ts";
import { quoteName, quoteText } from "../syntax/quoting.ts";

/** Starts the error that a scan or an INSERT raises for a value. Its fix follows on a line of its own. */
export const MISFIT = "Misfit: ";

const SHOWN_CHARACTERS = 100;
const FLOATING = [Id.FLOAT, Id.DOUBLE];

export interface Target {
  name: string;
  type: LogicalType;
  /** An expression for what holds the value, such as a file's name. */
  holder: string;
  fix: string;
  /** Whether a row may have fields that the type lacks, as a file may have columns that its table lacks. */
  picksFields: boolean;
}

export function typeSql(type: DuckDBType): string {
  return type.alias ?? type.toString();
}

/** `value` is worked out more than once, so it must be a column. */
export function exactCast(value: string, from: DuckDBType, { name, type, holder, fix, picksFields }: Target): string {
  // Some writers of Parquet store text as plain bytes.
  const decodes = from.typeId === Id.BLOB && type.type === "VARCHAR";
  const cast = decodes ? decoded(value) : `CAST(${value} AS ${duckTypeText(type)})`;
  const misfits = decodes
    ? [`(${value} IS NOT NULL AND ${cast} IS NULL)`, ...misfitsOf(cast, VARCHAR, type, picksFields, 0)]
    : misfitsOf(value, from, type, picksFields, 0);
  if (misfits.length === 0) return cast;
  const described = `${typeText(type)}${type.nullable ? "" : " NOT NULL"}`;
  return `CASE WHEN ${misfits.join(" OR ")} THEN ${misfit(holder, value, `${name}, which is ${described}`, fix)} ELSE ${cast} END`;
}

/** For a column that files have in different types, of which `to` is to hold them all. */
export function widened(value: string, from: DuckDBType, to: DuckDBType, name: string, holder: string): string {
  const cast = `CAST(${value} AS ${typeSql(to)})`;
  if (typeSql(from) === typeSql(to) || to.typeId === Id.VARCHAR) return cast;
  const changed = countsBooleans(from, to)
    ? `${value} IS NOT NULL`
    : isChanged(value, from, typeSql(to), FLOATING.includes(to.typeId));
  const fix =
    "Query the files apart, or declare a table in which the column has a type for all of them, such as STRING.";
  return `CASE WHEN ${changed} THEN ${misfit(holder, value, `${name}, which other files make ${typeSql(to)}`, fix)} ELSE ${cast} END`;
}

/** Whether the cast would make numbers of booleans. Those come back from it, and so would pass for unchanged. */
function countsBooleans(from: DuckDBType, to: DuckDBType): boolean {
  if ("valueType" in from && "valueType" in to) return countsBooleans(from.valueType, to.valueType);
  if (from.typeId === Id.STRUCT && to.typeId === Id.STRUCT)
    return to.entryNames.some((name, at) => {
      const own = from.entryNames.findIndex((other) => sameText(other, name));
      return own >= 0 && countsBooleans(from.entryTypes[own], to.entryTypes[at]);
    });
  return from.typeId === Id.BOOLEAN && to.typeId !== Id.BOOLEAN && to.typeId !== Id.VARCHAR;
}

/** Bytes as text, or null unless they are UTF-8. A cast would write escapes such as `\xC3`. */
function decoded(value: string): string {
  return `TRY(decode(${value}))`;
}

function misfit(holder: string, value: string, column: string, fix: string): string {
  const shown = `coalesce(left(CAST(${value} AS VARCHAR), ${SHOWN_CHARACTERS}), 'NULL')`;
  return `error(concat('${MISFIT}', ${holder}, ' has ', ${shown}, ${quoteText(` in ${column}.\n${fix}`)}))`;
}

/** Conditions of which any means that the type cannot hold the value. They are not true of a null that it can hold. */
function misfitsOf(value: string, from: DuckDBType, to: LogicalType, picksFields: boolean, depth: number): string[] {
  const missing = to.nullable ? [] : [`${value} IS NULL`];
  const inAny = (list: string, itemFrom: DuckDBType, itemTo: LogicalType): string[] => {
    const item = `item${depth}`;
    const inner = misfitsOf(item, itemFrom, itemTo, picksFields, depth + 1);
    return inner.length === 0 ? [] : [`len(list_filter(${list}, lambda ${item}: ${inner.join(" OR ")})) > 0`];
  };
  if (to.elementType && (from.typeId === Id.LIST || from.typeId === Id.ARRAY))
    return [...missing, ...inAny(value, from.valueType, to.elementType)];
  if (to.keyType && to.valueType && from.typeId === Id.MAP) {
    const keys = inAny(`map_keys(${value})`, from.keyType, to.keyType);
    return [...missing, ...keys, ...inAny(`map_values(${value})`, from.valueType, to.valueType)];
  }
  if (to.fields && "entryTypes" in from) {
    const { fields } = to;
    const names = "entryNames" in from ? from.entryNames : [];
    const byName = names.some((name) => fields.some((field) => sameText(field.name, name)));
    const inner = from.entryTypes.flatMap((entry, at) => {
      const field = byName ? fields.find(({ name }) => sameText(name, names[at])) : fields[at];
      const part = names[at] ? `(${value}).${quoteName(names[at])}` : `(${value})[${at + 1}]`;
      return field
        ? misfitsOf(part, entry, field.fieldType, picksFields, depth)
        : picksFields
          ? []
          : [`${part} IS NOT NULL`];
    });
    return [...missing, ...(inner.length === 0 ? [] : [`(${value} IS NOT NULL AND (${inner.join(" OR ")}))`])];
  }
  return [...missing, ...scalarMisfits(value, from, to)];
}

function scalarMisfits(value: string, from: DuckDBType, to: LogicalType): string[] {
  const { type, length = MAX_LENGTH, precision = 0 } = to;
  const target = duckTypeText(to);
  if (from.typeId === Id.SQLNULL) return [];
  if (type === "VARCHAR") {
    const escaped = from.typeId === Id.BLOB ? [`${decoded(value)} IS DISTINCT FROM CAST(${value} AS VARCHAR)`] : [];
    return length < MAX_LENGTH ? [...escaped, `length(CAST(${value} AS VARCHAR)) > ${length}`] : escaped;
  }
  if (type === "VARBINARY") return length < MAX_LENGTH ? [`octet_length(CAST(${value} AS BLOB)) > ${length}`] : [];
  const cast = `TRY_CAST(${value} AS ${target})`;
  const text = `CAST(${value} AS VARCHAR)`;
  const isTime = [TIME, TIMESTAMP, INSTANT].includes(type);
  const finer = (digits: number): string => `regexp_matches(${text}, '^[^e]*\\.\\d{${digits}}\\d*[1-9][^e]*$', 'i')`;
  if (from.typeId === Id.VARCHAR || from.typeId === Id.ENUM)
    return [`(${value} IS NOT NULL AND ${cast} IS NULL)`, ...textMisfits(text, cast, to, finer)];
  const same =
    typeSql(from).replaceAll(" ", "") === target.replaceAll(" ", "").replace("TIMESTAMPTZ", "TIMESTAMPWITHTIMEZONE");
  const changed = same ? [] : [isChanged(value, from, target, type === "FLOAT" || type === "DOUBLE")];
  // DuckDB has timestamps of 0, 3, 6 and 9 digits, and its other times of 6 and 9.
  const coarser = isTime && precision !== 6 && precision !== 9 && (type !== TIMESTAMP || precision % 3 !== 0);
  return coarser ? [...changed, finer(precision)] : changed;
}

function textMisfits(text: string, cast: string, to: LogicalType, finer: (digits: number) => string): string[] {
  const { type, precision = 0, scale = 0 } = to;
  const asDouble = `TRY_CAST(${text} AS DOUBLE)`;
  const printed = `CAST(${cast} AS VARCHAR)`;
  if (INTEGER_BITS[type] || type === "DECIMAL") return [finer(scale), `${asDouble} <> CAST(${printed} AS DOUBLE)`];
  if (type === "FLOAT") return [`${asDouble} NOT IN (CAST(${printed} AS DOUBLE), CAST(${cast} AS DOUBLE))`];
  // With few decimals, a long number is an amount or an id, in which every digit counts.
  if (type === "DOUBLE")
    return [`(NOT ${finer(4)} AND TRY_CAST(${text} AS DECIMAL(38, 4)) <> TRY_CAST(${printed} AS DECIMAL(38, 4)))`];
  if (!/^(DATE|TIME)/.test(type)) return [];
  const misfits = [finer(precision)];
  if (type !== TIME) misfits.push(`NOT regexp_matches(${text}, '^\\s*(-?\\d{4}|-?infinity)')`);
  else misfits.push(`regexp_matches(${text}, '^\\s*\\d+[-/]')`);
  if (type !== INSTANT) misfits.push(`regexp_matches(${text}, ':\\d\\d(\\.\\d+)? ?[+-][0:]*[1-9]')`);
  if (type === "DATE") misfits.push(`TRY_CAST(${text} AS TIMESTAMP) <> ${cast}`);
  return misfits;
}

/** A value fits if it comes back from the other type. A float may also come back by the digits that it prints as. */
function isChanged(value: string, from: DuckDBType, target: string, floating: boolean): string {
  const cast = `TRY_CAST(${value} AS ${target})`;
  const differs = (back: string): string => `TRY_CAST(${back} AS ${typeSql(from)}) IS DISTINCT FROM ${value}`;
  if (!floating && !FLOATING.includes(from.typeId)) return differs(cast);
  return `(${differs(cast)} AND ${differs(`CAST(${cast} AS VARCHAR)`)})`;
}
