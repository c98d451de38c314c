// Checks a job's arguments, and explains the errors that a missing or misspelt one causes.
import { badArgument, MillraceError } from "../base/errors.ts";
import { looksLike, nearest } from "../base/nearest.ts";
import { describeIssues, type StandardSchema } from "../base/standard-schema.ts";
import { asyncCallback, isThenable } from "../runtime/step.ts";

/** A job's arguments. It notes which of them the job, or its schema, asks for while it is built. */
export class Arguments {
  readonly values: Record<string, string>;
  readonly #unread: Set<string>;
  readonly #missing = new Set<string>();

  constructor(given: Readonly<Record<string, string>>) {
    this.#unread = new Set(Object.keys(given));
    const note = (target: object, name: string | symbol): void => {
      if (typeof name === "string" && !(name in target)) this.#missing.add(name);
    };
    this.values = new Proxy(
      { ...given },
      {
        get: (target, name: string) => {
          note(target, name);
          this.#unread.delete(name);
          return target[name];
        },
        has: (target, name) => {
          note(target, name);
          return name in target;
        },
      },
    );
  }

  validate(schema: StandardSchema): unknown {
    if (typeof schema["~standard"]?.validate !== "function") {
      throw badArgument(
        "The option args of defineJob() is not a Standard Schema.",
        "Pass a schema such as z.object({ … }).",
      );
    }
    const result = schema["~standard"].validate(this.values);
    if (isThenable(result)) throw asyncCallback("The schema of the job's arguments", result);
    if (!result.issues) return result.value;
    throw new MillraceError("BAD_JOB_ARGUMENTS", {
      message: `The job's arguments are wrong. ${describeIssues(result.issues)}.`,
      fix: "Pass each as --arg NAME=VALUE. Values arrive as text, so numbers need z.coerce.number() or its like.",
    });
  }

  /** An argument may be optional, so one that is missing counts only as a hint for an error that follows. */
  explain(error: MillraceError): MillraceError {
    if (this.#missing.size === 0 || !/\b(undefined|NaN)\b/.test(error.message)) return error;
    const flags = [...this.#missing].map((name) => `--arg ${name}=…`).join(" ");
    const fix = `The job read arguments that were not given. Pass ${flags}`;
    return Object.assign(new MillraceError(error.code, { message: error.message, fix }), { stack: error.stack });
  }

  /** A callback may read an argument later, so an unread one is suspect only beside a missing one of a like name. */
  warnings(): string[] {
    return [...this.#unread].flatMap((name) => {
      const meant = nearest(name, this.#missing);
      if (meant === undefined || !looksLike(name, meant)) return [];
      return `The job did not read the argument ${JSON.stringify(name)}. Did you mean ${JSON.stringify(meant)}?`;
    });
  }
}
