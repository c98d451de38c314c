/** Knows the lowest watermark among the splits of all subtasks, of the sources that have a `maxDrift`. */
export class Alignment {
  readonly #tellPeers: (watermark: number) => void;
  readonly #own = new Map<unknown, number>();
  readonly #bySubtask: number[];
  readonly #subtask: number;

  constructor(subtask: number, parallelism: number, tellPeers: (watermark: number) => void) {
    this.#subtask = subtask;
    this.#bySubtask = new Array(parallelism).fill(Number.NEGATIVE_INFINITY);
    this.#tellPeers = tellPeers;
  }

  get lowest(): number {
    return Math.min(...this.#bySubtask);
  }

  /**
   * Notes a source's watermark on this subtask. `watermark` is Infinity if all of the source's splits here are idle or
   * have ended.
   */
  report(source: unknown, watermark: number): void {
    const own = Math.min(...this.#own.set(source, watermark).values());
    if (own === this.#bySubtask[this.#subtask]) return;
    this.#bySubtask[this.#subtask] = own;
    this.#tellPeers(own);
  }

  heard(peer: number, watermark: number): void {
    this.#bySubtask[peer] = watermark;
  }
}
