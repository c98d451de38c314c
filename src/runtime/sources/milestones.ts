// How far each source has come on all subtasks, for the sources that wait for one.

/** A source is past its START once it has given a watermark or fallen idle. */
export const MILESTONES = ["start", "end"] as const;
export type Milestone = (typeof MILESTONES)[number];

export class Milestones {
  readonly #parallelism: number;
  readonly #tellPeers: (source: number, milestone: Milestone) => void;
  /** The subtasks that have passed each milestone, by its name and the source's index in the graph. */
  readonly #passed = new Map<string, Set<number>>();
  readonly #subtask: number;

  constructor(subtask: number, parallelism: number, tellPeers: (source: number, milestone: Milestone) => void) {
    this.#subtask = subtask;
    this.#parallelism = parallelism;
    this.#tellPeers = tellPeers;
  }

  pass(source: number, milestone: Milestone): void {
    if (this.heard(this.#subtask, source, milestone)) this.#tellPeers(source, milestone);
  }

  /** Notes that a subtask has passed a milestone. False if that was known. */
  heard(subtask: number, source: number, milestone: Milestone): boolean {
    const name = `${milestone} ${source}`;
    const subtasks = this.#passed.get(name) ?? new Set();
    const before = subtasks.size;
    this.#passed.set(name, subtasks.add(subtask));
    return subtasks.size > before;
  }

  passedByAll(source: number, milestone: Milestone): boolean {
    return this.#passed.get(`${milestone} ${source}`)?.size === this.#parallelism;
  }
}
