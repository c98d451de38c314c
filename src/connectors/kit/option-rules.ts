import { badArgument } from "../../base/errors.ts";
import { checkOptionNames } from "../../base/known-options.ts";
import { show } from "../../base/show.ts";

/** `expected` completes "Give …". */
export type Rule = [accepts: (value: unknown) => boolean, expected: string];

export const SCHEMA: Rule = [
  (value) => typeof Object(value)["~standard"]?.validate === "function",
  "a Standard Schema, such as one made with zod",
];

export function choice(...values: string[]): Rule {
  return [(value) => values.includes(value as string), values.map((value) => `"${value}"`).join(" or ")];
}

export function isText(value: unknown): boolean {
  return typeof value === "string" && value !== "";
}

export function isNameList(value: unknown): boolean {
  return Array.isArray(value) && value.length > 0 && value.every(isText) && new Set(value).size === value.length;
}

/** Jobs are not type-checked when they run. The value of a `secret` option is never shown. */
export function checkRules(
  owner: string,
  options: object,
  rules: Record<string, Rule>,
  { required = [], secret = [] }: { required?: string[]; secret?: string[] } = {},
): void {
  checkOptionNames(owner, options, Object.keys(rules));
  for (const [name, [accepts, expected]] of Object.entries(rules)) {
    const value = (options as Record<string, unknown>)[name];
    if (value === undefined ? !required.includes(name) : accepts(value)) continue;
    const shown = value === undefined ? "missing" : secret.includes(name) ? "not valid" : show(value);
    throw badArgument(`The ${name} option of ${owner} is ${shown}.`, `Give ${expected}.`);
  }
}
