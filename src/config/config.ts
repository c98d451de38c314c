// A checked set of options, and the parts of it that jobs and workers get.
import { badOption, MillraceError } from "../base/errors.ts";
import { nearest } from "../base/nearest.ts";
import { isFlinkOnly } from "./flink-only.ts";
import { OPTIONS, type Option, type OptionKey, type OptionValue } from "./options.ts";

/** Option texts by key, as users type them and as they cross processes. */
export type Settings = Readonly<Record<string, string>>;

export interface Setting {
  key: string;
  text: string;
  /** Where the option was set, for errors: `config.yaml:3`, `-D`. */
  place: string;
}

const TABLE: Record<OptionKey, Option> = OPTIONS;

/** Every key and alias, with the key that it stands for. */
export const OPTION_NAMES: ReadonlyMap<string, OptionKey> = new Map(
  (Object.keys(TABLE) as OptionKey[]).flatMap((key) =>
    [key, ...(TABLE[key].aliases ?? [])].map((name) => [name, key] as const),
  ),
);

const DEFAULTS = new Map(
  Object.entries(TABLE).map(([key, option]) => [key, option.default && option.type.parse(option.default)]),
);

/** Checked options. Immutable. */
export class Config {
  static readonly defaults: Config = new Config(new Map());
  readonly #set: ReadonlyMap<OptionKey, { text: string; value: unknown }>;

  private constructor(set: ReadonlyMap<OptionKey, { text: string; value: unknown }>) {
    this.#set = set;
  }

  get<K extends OptionKey>(key: K): OptionValue<K> {
    return (this.#set.get(key)?.value ?? DEFAULTS.get(key)) as OptionValue<K>;
  }

  isSet(key: OptionKey): boolean {
    return this.#set.has(key);
  }

  /** Adds settings. Later settings win. Without `warn`, a key that only Flink knows is ignored in silence. */
  apply(settings: readonly Setting[], warn?: (message: string) => void): Config {
    if (settings.length === 0) return this;
    const set = new Map(this.#set);
    for (const setting of settings) {
      const key = OPTION_NAMES.get(setting.key);
      if (key) set.set(key, { text: setting.text, value: parseValue(key, setting) });
      else if (!isFlinkOnly(setting.key)) throw unknownOption(setting);
      else warn?.(`${setting.place}: "${setting.key}" is an option of Flink that means nothing here.`);
    }
    return new Config(set);
  }

  with(settings: Settings, place = "options"): Config {
    return this.apply(Object.entries(settings).map(([key, text]) => ({ key, text, place })));
  }

  /** The settings that were given, of the options that a job may choose for itself. */
  jobSettings(): Settings {
    return this.#settings((key) => TABLE[key].perJob);
  }

  /**
   * The settings that were given, of the options that a worker needs to reach its peers and storage, and to run
   * queries.
   */
  workerSettings(): Settings {
    return this.#settings((key) => /^(security|s3|sql)\./.test(key));
  }

  #settings(wanted: (key: OptionKey) => unknown): Settings {
    return Object.fromEntries(
      [...this.#set].filter(([key]) => wanted(key)).map(([key, { text }]) => [key, text.trim()]),
    );
  }

  /** As `with`, for what a client sent along with a job. */
  withJobSettings(settings: Settings): Config {
    for (const name of Object.keys(settings)) {
      const key = OPTION_NAMES.get(name);
      if (!key || TABLE[key].perJob) continue;
      throw badOption(
        `"${name}" is an option of the cluster, which a job cannot set.`,
        "Set it where the JobManager or the supervisor starts.",
      );
    }
    return this.with(settings, "The job's options");
  }
}

function parseValue(key: OptionKey, { key: name, text, place }: Setting): unknown {
  const { type, secret } = TABLE[key];
  const value = type.parse(text.trim());
  if (value !== undefined) return value;
  throw badOption(
    `${place}: ${name} cannot be ${secret ? "this value" : JSON.stringify(text.slice(0, 200))}.`,
    `Give ${type.expected}.`,
  );
}

function unknownOption({ key, place }: Setting): MillraceError {
  const guess = suggestionFor(key);
  return new MillraceError("UNKNOWN_OPTION", {
    message: `${place}: there is no option ${JSON.stringify(key.slice(0, 200))}.`,
    fix: `${guess ? `Did you mean "${guess}"?` : "Remove it."} Millrace's docs/options.md lists every option.`,
  });
}

/** A key that is cut short, such as `checkpointing.interval`, is many edits from the one that it means. */
function suggestionFor(key: string): string | undefined {
  const names = [...OPTION_NAMES.keys()];
  const dotted = (name: string): string => `.${name.toLowerCase()}.`;
  const longer = names.filter((name) => dotted(name).includes(dotted(key)));
  if (longer.length > 0) return nearest(key, longer);
  const guess = nearest(key, names);
  // Where the empty text is nearer than any key, a guess would only mislead.
  return guess && nearest(key, ["", guess]) === guess ? guess : undefined;
}
