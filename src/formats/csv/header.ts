// Finds the dialect and the header of a CSV file.
import { badArgument, type MillraceError } from "../../base/errors.ts";
import { show } from "../../base/show.ts";
import { matchNames } from "../../schema/names.ts";
import { MAX_COLUMNS } from "../../schema/types.ts";
import { countLineEnds } from "../bytes.ts";
import { ambiguous, brokenFile, notSupported } from "../errors.ts";
import type { Declared, Planning } from "../format.ts";
import type { Places } from "../text-window.ts";
import { type Dialect, isEmpty, type Row, rowCutter } from "./rows.ts";

export interface Header {
  dialect: Dialect;
  /** The columns' names. Empty for one that has neither a name nor values, as a delimiter at each line's end makes. */
  names: string[];
  /** Where the rows of data start. */
  dataStart: number;
}

/** The top of a file, as one delimiter divides it. */
interface Table {
  delimiter: string;
  /** The first is the header, if the file has one. None is empty. */
  rows: Row[];
}

const DELIMITERS = [",", ";", "\t", "|"];
const SAMPLE_BYTES = 2 ** 20;
const SAMPLE_ROWS = 100;

/** Reads a file's header. Undefined for a file that has no rows. */
export async function readHeader(planning: Planning): Promise<Header | undefined> {
  const { window, options, places, declared, verbatim } = planning;
  const { quote, nullLiteral } = options;
  await window.fill(SAMPLE_BYTES);
  const hint = /^"?sep=([^"\r\n\P{ASCII}])"?[,;\t]*(\r\n?|\n)/iu.exec(window.excerpt(0));
  const top = options.headerLine ? findLine(planning, options.headerLine) : (hint?.[0].length ?? 0);
  const given = options.delimiter ?? hint?.[1] ?? (verbatim === "sink" ? ownDelimiter(places.name) : undefined);
  const tables: Table[] = [];
  for (const delimiter of given ? [given] : DELIMITERS) {
    const rows = (await rowCutter({ delimiter, quote, escape: options.escape }))(window, top, SAMPLE_ROWS);
    const titled = options.headerLine === undefined && options.columns === undefined && !verbatim;
    tables.push({ delimiter, rows: (titled ? dropTitle(rows) : rows).filter((row) => !isEmpty(row)) });
  }

  const { delimiter, rows } = chooseTable(tables, planning);
  // A row of one null is written as `""`, since most readers leave an empty line out.
  const keepsEmpty =
    (verbatim && rows[0]?.cells.length > 1) || declared !== undefined || nullLiteral !== undefined || undefined;
  const dialect = { delimiter, quote, escape: options.escape, nullLiteral, verbatim: verbatim && true, keepsEmpty };
  if ((rows[0]?.cells.length ?? 0) > MAX_COLUMNS)
    throw notSupported(
      `A table of over ${MAX_COLUMNS} columns (${places.name})`,
      "Check the delimiter and the line ends.",
    );
  if (options.columns && !options.headerLine)
    return {
      dialect,
      names: declared ? namesInFile(declared, rows[0]?.cells.length) : [...options.columns],
      dataStart: top,
    };
  const [header, ...data] = rows;
  if (!header) {
    if (window.ended) return undefined;
    const fix = "Check that the file is CSV, and look for a quote that is not closed.";
    throw brokenFile(places.at(top), { cause: "is a header that does not end", excerpt: window.excerpt(top), fix });
  }
  if (options.columns) return { dialect, names: [...options.columns], dataStart: header.next };
  if (header.problem) throw brokenFile(places.at(header.start), { fix: "Correct the header.", ...header.problem });
  if (!options.headerLine && !declared && verbatim !== "sink") checkIsHeader(header, data, planning);
  return { dialect, names: nameColumns(header, data, planning), dataStart: header.next };
}

/** The field of each declared column: by name if the header has them all, and otherwise by place. A folder's is -1. */
export function declaredFields(
  declared: Declared,
  names: string[],
  { name }: Pick<Places, "name">,
  verbatim = false,
): number[] {
  const fields = matchNames(declared.names, names).map((found) => (found === undefined ? -1 : names.indexOf(found)));
  const missing = declared.names.find((_, at) => fields[at] < 0 && !declared.inFolders[at]);
  if (missing === undefined) return fields;
  const own = namesInFile(declared, names.length);
  const places = declared.names.map((column) => own.indexOf(column));
  const misplaced = fields.some((field, at) => field >= 0 && field !== places[at]);
  if (!misplaced && names.length === own.length && !names.includes("")) return places;
  // A sink's early files lack the fields that its records gained later.
  if (verbatim && fields.some((field) => field >= 0)) return fields;
  throw ambiguous(
    `The header of ${name} has no column ${show(missing)}, and its columns are not the table's in their order either: ${show(names.join(", "))}`,
    "Give the table's columns the header's names.",
  );
}

/** Some writers leave the columns of partition folders out of their files. */
function namesInFile({ names, inFolders }: Declared, width: number | undefined): string[] {
  const own = names.filter((_, at) => !inFolders[at]);
  return width === undefined || width === own.length ? own : [...names];
}

function ownDelimiter(name: string): string {
  return /\.tsv(\.gz)?$/.test(name) ? "\t" : ",";
}

function findLine({ window, places }: Planning, line: number): number {
  const text = window.bytes.toString("latin1", 0, window.length);
  const lineEnd = /\r\n?|\n/g;
  for (let passed = 1; passed < line; passed++) {
    if (lineEnd.test(text)) continue;
    throw badArgument(
      `The headerLine option is ${line}, but ${places.name} has no such line${window.ended ? "" : " in its first MiB"}.`,
      "Give the number of the line that names the columns, counted from 1.",
    );
  }
  return lineEnd.lastIndex;
}

/** Leaves out what is plainly no part of the table: `#` comments, and lone cells with an empty row below them. */
function dropTitle(rows: Row[]): Row[] {
  const width = usualWidth(rows);
  if (width < 2) return rows;
  let top = 0;
  for (const [index, row] of rows.entries()) {
    const comment = row.text.startsWith("#") && filled(row) < width && (filled(row) < 2 || row.cells.length < width);
    if (isEmpty(row) || (comment && top === index)) top = index + 1;
    else if (filled(row) > 1 || row.cells[0] === "") return rows.slice(top);
  }
  return rows;
}

/** The right delimiter divides the first row, and gives the most rows of that width. */
function chooseTable(tables: Table[], { places: file, options, declared }: Planning): Table {
  if (declared?.names.length === 1) {
    // The values of a lone column may hold any delimiter, so only a header that names it can show one.
    const named = ({ rows }: Table): boolean => matchNames(declared.names, rows[0]?.cells ?? [])[0] !== undefined;
    return (!options.columns && tables.find(named)) || tables[0];
  }
  const divided = tables.filter(({ rows }) => rows.length > 0 && (rows[0].cells.length > 1 || rows[0].problem));
  if (divided.length === 0) {
    // There is one column, or a title. Under the delimiter that divides the later rows, a title will show.
    const titled = options.headerLine || options.columns ? undefined : tables.find(({ rows }) => usualWidth(rows) > 1);
    return titled ?? tables.find(({ delimiter }) => delimiter === "\t" && /\.tsv$/i.test(file.name)) ?? tables[0];
  }
  const score = ({ rows }: Table): number => {
    const width = options.columns?.length ?? rows[0].cells.length;
    return width < 2 ? 0 : rows.filter((row) => row.cells.length === width).length;
  };
  const best = Math.max(...divided.map(score));
  const winners = divided.filter((table) => score(table) === best);
  // People do not type tabs into names, as they do commas.
  const tabbed = winners.find(({ delimiter }) => delimiter === "\t");
  if (winners.length === 1 || best === 0 || (declared && winners[0].delimiter === ",")) return winners[0];
  if (tabbed) return tabbed;
  const [first, second] = winners.map(({ delimiter }) => JSON.stringify(delimiter));
  throw ambiguous(
    `The fields of ${file.name} could be separated by ${first} or by ${second}.`,
    `Pass delimiter: ${first} or delimiter: ${second} to fileSource.`,
  );
}

function checkIsHeader(header: Row, data: Row[], { window, places }: Planning): void {
  const lineOf = (row: Row): number => 1 + countLineEnds(window.bytes.subarray(0, row.start));
  const doubt = (why: string, fix: string): MillraceError =>
    ambiguous(
      `${places.at(header.start)} does not look like a header, because ${why}: ${show(header.text)}`,
      `${fix} If this line is the header, pass headerLine: ${lineOf(header)}.`,
    );

  // Years do name columns.
  if (header.cells.some((cell) => isNumeric(cell) && !/^(1[89]|2[01])\d\d$/.test(cell))) {
    throw doubt("it holds numbers", 'If the file has no header, pass columns: ["name", …] to fileSource.');
  }
  // Data frames save their index as a first column without a name.
  const named = filled(header) + (header.cells[0] === "" ? 1 : 0);
  const width = usualWidth(data);
  const better = data.find((row) => filled(row) > named);
  if (better && named < width && data.length > 1 && !better.cells.some(isNumeric)) {
    throw doubt(
      "it has fewer names than the rows below have fields",
      `If the header is on line ${lineOf(better)}, pass headerLine: ${lineOf(better)} to fileSource. If the file has one column, pass a delimiter that it does not hold.`,
    );
  }
}

function nameColumns(header: Row, data: Row[], { places, declared }: Planning): string[] {
  const names = header.cells.map((cell, column) => {
    // A table that goes by place does not mind a name that is repeated or missing.
    if (declared && column < declared.names.length && (cell === "" || header.cells.indexOf(cell) < column))
      return `column${column + 1}`;
    return cell.trim() || (data.some((row) => row.cells[column]) ? `column${column + 1}` : "");
  });
  const seen = new Set<string>();
  for (const name of names) {
    if (name !== "" && seen.has(name)) {
      throw ambiguous(
        `The header at ${places.at(header.start)} names two columns ${show(name)}.`,
        'Rename one, or pass fileSource a name for every column: { headerLine, columns: ["name", …] }.',
      );
    }
    seen.add(name);
  }
  while (names.at(-1) === "") names.pop();
  return names;
}

/** The most common number of fields, up to the last that has a value. The larger wins a tie. */
function usualWidth(rows: Row[]): number {
  const counts = new Map<number, number>();
  for (const { cells } of rows) {
    const width = cells.findLastIndex((cell) => cell !== "") + 1;
    if (width > 0) counts.set(width, (counts.get(width) ?? 0) + 1);
  }
  return [...counts].sort((a, b) => b[1] - a[1] || b[0] - a[0])[0]?.[0] ?? 0;
}

function filled({ cells }: Row): number {
  return cells.filter((cell) => cell !== "").length;
}

function isNumeric(cell: string): boolean {
  return /^-?\d+([.,]\d+)?$/.test(cell);
}
