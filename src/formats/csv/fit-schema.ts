import { setField } from "../../base/set-field.ts";
import type { SchemaIssue, SchemaResult, StandardSchema } from "../../base/standard-schema.ts";
import { schemaNames } from "./schema-names.ts";
import { type Column, toBoolean, toNumber } from "./values.ts";

/** What a field can be given to a schema as. `absent` leaves its key out. */
type Form = "text" | "number" | "boolean" | "bigint" | "absent" | "null";
type Texts = Record<string, string>;
type Outcome = SchemaResult<unknown> | Promise<SchemaResult<unknown>>;

// `absent` is before `null`, which a coercing schema would turn into 0.
const EMPTY_FORMS: Form[] = ["absent", "null", "text"];
const FILLED_FORMS: Form[] = ["text", "number", "boolean", "bigint"];
const IMPOSSIBLE = Symbol("impossible");

/**
 * Wraps a schema so that it takes records of text. A Standard Schema cannot be asked what it expects, so a field that
 * it refuses is offered again in its next form. Which form comes first depends on the columns alone, never on earlier
 * rows, so that a resumed job gives the same records.
 */
export async function fitSchema(schema: StandardSchema, columns: Column[]): Promise<StandardSchema> {
  const standard = schema["~standard"];
  const keys = await schemaNames(schema, columns);
  const indexOf = new Map(keys.map((key, index) => [key, index]));
  const columnOf = ({ path: [part] = [] }: SchemaIssue): number | undefined =>
    indexOf.get(String(typeof part === "object" ? part.key : part));
  const filledForms = columns.map((column) => moveFirst(FILLED_FORMS, guessedForm(column)));
  const emptyForms = columns.map(() => EMPTY_FORMS);

  /** `left` holds each field's untried forms, starting with the one in use. */
  function attempt(texts: Texts, left: Form[][], earlier: SchemaIssue[]): Outcome {
    const record: Record<string, unknown> = {};
    for (const [index, column] of columns.entries()) {
      let value = convert(texts[column.name], left[index][0], column);
      while (value === IMPOSSIBLE) {
        left[index] = left[index].slice(1);
        value = convert(texts[column.name], left[index][0], column);
      }
      if (value !== undefined) setField(record, keys[index], value);
    }

    const judge = (result: SchemaResult<unknown>): Outcome => {
      const refused = result.issues ? new Set(result.issues.map(columnOf)) : stringified(record, result.value, texts);
      let again = false;
      for (const index of refused) {
        if (index === undefined) continue;
        const column = columns[index];
        const rest = left[index].slice(1).filter((form) => convert(texts[column.name], form, column) !== IMPOSSIBLE);
        if (rest.length > 0) [left[index], again] = [rest, true];
      }
      if (again) return attempt(texts, left, [...earlier, ...(result.issues ?? [])]);
      return result.issues ? { issues: result.issues.map((issue) => mostTelling(issue, earlier)) } : result;
    };
    // A preprocessing step written for text may throw on anything else.
    const retryAsText = (error: unknown): Outcome => {
      if (left.every(([form]) => form === "text")) throw error;
      return attempt(texts, left.fill(["text"]), earlier);
    };

    let outcome: Outcome;
    try {
      outcome = standard.validate(record);
    } catch (error) {
      return retryAsText(error);
    }
    return outcome instanceof Promise ? outcome.then(judge, retryAsText) : judge(outcome);
  }

  /** The fields that a coercing schema turned back into text, which makes `1.50` into `1.5`. */
  function stringified(record: Record<string, unknown>, output: unknown, texts: Texts): number[] {
    const indexes: number[] = [];
    for (const [index, { name }] of columns.entries()) {
      const value = (output as Record<string, unknown> | null | undefined)?.[keys[index]];
      if (typeof value === "string" && value !== texts[name] && value === String(record[keys[index]]))
        indexes.push(index);
    }
    return indexes;
  }

  /** "Too small" says more than that another form of the same field had the wrong type. */
  function mostTelling(last: SchemaIssue, earlier: SchemaIssue[]): SchemaIssue {
    if (columnOf(last) === undefined) return last;
    const all = [...earlier.filter((issue) => columnOf(issue) === columnOf(last)), last];
    return all.find((issue) => (issue as { code?: unknown }).code !== "invalid_type") ?? all[0];
  }

  /** Puts first the forms that the schema takes for one made-up row, which spares most rows a second attempt. */
  async function calibrate(forms: Form[][], textOf: (column: Column) => string): Promise<void> {
    const left = [...forms];
    try {
      const texts = Object.fromEntries(columns.map((column) => [column.name, textOf(column)]));
      const refused = new Set((await attempt(texts, left, [])).issues?.map(columnOf));
      for (const [index, [form]] of left.entries()) {
        if (!refused.has(index) && form !== "absent") forms[index] = moveFirst(forms[index], form);
      }
    } catch {
      // If the schema throws on a real row too, that is reported.
    }
  }

  await calibrate(filledForms, (column) => column.sample || "x");
  for (const [index, empty] of columns.entries()) {
    // One column at a time, so that a throw over one does not decide the others.
    const forms = filledForms.with(index, EMPTY_FORMS);
    if (empty.hasEmpty) await calibrate(forms, (column) => (column === empty ? "" : column.sample || "x"));
    emptyForms[index] = forms[index];
  }

  const validate = (value: unknown): Outcome => {
    const texts = value as Texts;
    const forms = columns.map(({ name }, index) => (texts[name] === "" ? emptyForms : filledForms)[index]);
    return attempt(texts, forms, []);
  };
  return { "~standard": { version: 1, validate } };
}

function guessedForm({ kind }: Column): Form {
  return kind === "empty" ? "text" : kind;
}

function moveFirst(forms: Form[], first: Form): Form[] {
  return [first, ...forms.filter((form) => form !== first)];
}

function convert(text: string, form: Form | undefined, { decimal }: Column): unknown {
  switch (form) {
    case "number":
      return toNumber(text, decimal) ?? IMPOSSIBLE;
    case "boolean":
      return toBoolean(text) ?? (text === "1" ? true : text === "0" ? false : IMPOSSIBLE);
    case "bigint":
      return /^-?\d{1,100}$/.test(text) ? BigInt(text) : IMPOSSIBLE;
    case "absent":
      return undefined;
    case "null":
      return null;
    default:
      return text;
  }
}
