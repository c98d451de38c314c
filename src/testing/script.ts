// Orders the inputs of a test into the script that `runJob` plays.
import { badArgument, MillraceError } from "../base/errors.ts";
import { nearest } from "../base/nearest.ts";
import { show } from "../base/show.ts";
import type { Plan } from "../runtime/plan.ts";
import { Feed, type FeedProgress } from "./feed.ts";
import { type Action, actionOf } from "./markers.ts";

/** Records and markers, by the id of the source that they replace. */
export type Inputs = Readonly<Record<string, readonly unknown[]>>;

export interface Release {
  kind: "release";
  feed: Feed;
  progress: Partial<FeedProgress>;
}

export interface Script {
  feeds: Map<string, Feed>;
  steps: (Release | Exclude<Action, { kind: "watermark" }>)[];
}

/** Puts all inputs into one order, and checks them against the job. */
export function scriptOf({ nodes }: Plan, rounds: readonly Inputs[], keepOpen: boolean | readonly string[]): Script {
  const sources = new Map(nodes.filter((node) => node.kind === "source").map((node) => [node.name, node]));
  const { feeds, steps }: Script = { feeds: new Map(), steps: [] };
  const counts = new Map<string, number>();

  if (typeof keepOpen !== "boolean" && !Array.isArray(keepOpen))
    throw badArgument(`keepOpen of runJob() is ${show(keepOpen)}.`, "Give true, or an array of source ids.");
  const turns = rounds.flatMap(entriesOf);
  const open = keepOpen === true ? turns.map(([id]) => id) : keepOpen || [];
  const lastTurns = new Map(turns.map(([id], turn) => [id, turn]));
  const lastEnds: Release[] = [];

  for (const [turn, [id, items]] of turns.entries()) {
    const node = sources.get(id);
    if (!node) throw unknownInput(`The job has no source ${JSON.stringify(id)}.`, id, [...sources.keys()]);
    const feed = feeds.get(id) ?? new Feed();
    const first = counts.get(id) ?? 0;
    feeds.set(id, feed);
    counts.set(id, first + items.length);
    for (const [at, record] of items.entries()) {
      const action = actionOf(record);
      if (!action) {
        const last = steps.at(-1);
        if (last?.kind === "release" && last.feed === feed && last.progress.records) steps.pop();
        steps.push({ kind: "release", feed, progress: { records: feed.items.push({ record, index: first + at }) } });
      } else if (action.kind !== "watermark") steps.push(action);
      else if (node.timed) steps.push({ kind: "release", feed, progress: { watermark: action.time } });
      else
        throw badArgument(
          `The input of ${node.step.label} has a watermark(), but that source has no event time.`,
          "Give eventTime to its read(), or use advanceClock().",
        );
    }
    // Steps wait for the end of bounded reference data, so that must not be put off.
    if (lastTurns.get(id) === turn && !open.includes(id))
      (node.source.bounded ? steps : lastEnds).push({ kind: "release", feed, progress: { ended: true } });
  }

  for (const [id, { source, step }] of sources) {
    if (source.bounded || feeds.has(id)) continue;
    throw new MillraceError("MISSING_INPUT", {
      message: `${step.label} never ends, and the test gives it no input.`,
      fix: `Add ${JSON.stringify(id)}: [] to inputs, with any records.`,
    });
  }
  for (const id of open) {
    if (!feeds.has(id)) throw unknownInput(`keepOpen names ${show(id)}, which has no input.`, id, [...feeds.keys()]);
  }
  return { feeds, steps: [...steps, ...lastEnds] };
}

function entriesOf(inputs: Inputs): [string, readonly unknown[]][] {
  const isObject = typeof inputs === "object" && inputs !== null && !actionOf(inputs);
  if (isObject && Object.values(inputs).every(Array.isArray)) return Object.entries(inputs);
  throw badArgument(
    `inputs of runJob() holds ${actionOf(inputs) ? "a marker outside any input" : show(inputs)}.`,
    "Give an array for each source's id, as in { orders: [order, checkpoint()] }.",
  );
}

function unknownInput(message: string, id: string, known: string[]): MillraceError {
  const fix =
    known.length > 0 ? `Did you mean "${nearest(String(id), known)}"? The ids are: ${known.join(", ")}.` : undefined;
  return new MillraceError("UNKNOWN_INPUT", { message, fix });
}
