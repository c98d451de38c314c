// Gives the runtime one form for the two ways in which a source can find splits while it runs.
import type { SourceNode } from "../plan.ts";
import type { Enumerator, Source } from "../source.ts";

export const ROUND_EVERY_MS = 10_000;

export function findsSplits({ enumerator, discover }: Source<unknown>): boolean {
  return Boolean(enumerator ?? discover);
}

/** `discover` is the enumerator whose state is the ids of the splits that have ended. */
export function enumeratorOf(source: Source<unknown>): Enumerator | undefined {
  if (!source.discover) return source.enumerator;
  return {
    everyMs: source.discoverEveryMs,
    async next({ state = [], ended, open }, context) {
      const endedIds = [...(state as string[]), ...ended.map(({ split }) => split.id)];
      const known = new Set([...endedIds, ...open.map(({ id }) => id)]);
      const wanted = (id: string): boolean => !known.has(id);
      const found = (await source.discover?.(wanted, context)) as Awaited<ReturnType<typeof source.splits>>;
      return { splits: Array.isArray(found) ? found.filter((split) => wanted(split?.id)) : found, state: endedIds };
    },
  };
}

/**
 * Whether a subtask without an active split follows the source's watermark, rather than falling idle. It must if its
 * next split can come at any moment and continue the times of the splits that have ended.
 */
export function followsFloor({ source, timed }: SourceNode): boolean {
  return timed && findsSplits(source) && Boolean(source.bounded || source.splitsEnd);
}
