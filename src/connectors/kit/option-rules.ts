// The rules for options that several connectors have.
import { type Rule, z } from "../../base/known-options.ts";

export const SCHEMA: Rule = z
  .custom((value) => typeof Object(value)["~standard"]?.validate === "function")
  .describe("a Standard Schema, such as one made with zod");

export const TEXT: Rule = z.string().min(1).describe("text that is not empty");

export const NAMES: Rule = differentNames(TEXT).describe("an array of different names");

export function differentNames(name: Rule): Rule {
  return z
    .array(name)
    .min(1)
    .refine((names) => new Set(names).size === names.length);
}

export function wholeNumberFrom(least: number): Rule {
  return z.number().int().safe().min(least).describe(`a whole number of ${least} or more`);
}
