// Holds what a job prints until a client reads it.
import { Changes } from "../../base/changes.ts";
import type { Scope } from "../../base/scope.ts";
import type { JobOutput } from "../../protocol/job.ts";

const MAX_CHARACTERS = 1024 * 1024;
/** A reader that has not come back by then has gone. */
export const READER_PATIENCE_MS = 60_000;

/** What a job prints. A reader slows the job to its own pace; without one, only the latest text is kept. */
export class OutputBuffer {
  readonly #scope: Scope;
  readonly #changes: Changes;
  readonly #room = new Changes();
  readonly #chunks: string[] = [];
  #firstCursor = 0;
  #characters = 0;
  #readerUntilMs = Number.NEGATIVE_INFINITY;

  constructor(scope: Scope, changes: Changes) {
    this.#scope = scope;
    this.#changes = changes;
  }

  /** Whether a reader is expected back for text that it has not confirmed. */
  get awaited(): boolean {
    return this.#chunks.length > 0 && this.#scope.clock.monotonic() < this.#readerUntilMs;
  }

  expectReader(patienceMs = READER_PATIENCE_MS): void {
    this.#readerUntilMs = Math.max(this.#readerUntilMs, this.#scope.clock.monotonic() + patienceMs);
  }

  async write(text: string): Promise<void> {
    this.#chunks.push(text);
    this.#characters += text.length;
    this.#changes.notify();
    const hasRoom = (): boolean => this.#characters <= MAX_CHARACTERS;
    while (!hasRoom() && this.awaited) await this.#room.until(this.#scope, hasRoom, READER_PATIENCE_MS / 10);
    while (!hasRoom() && this.#chunks.length > 1) this.#dropFirst();
  }

  /** Drops what has been read. The reader has all that lies before `cursor`. True if there is more. */
  confirm(cursor: number): boolean {
    this.expectReader();
    if (cursor > this.#firstCursor) {
      while (this.#firstCursor < cursor && this.#chunks.length > 0) this.#dropFirst();
      this.#room.notify();
    }
    return this.#chunks.length > 0;
  }

  read(cursor: number): JobOutput {
    this.confirm(cursor);
    return {
      text: this.#chunks.join(""),
      cursor: this.#firstCursor + this.#chunks.length,
      dropped: cursor < this.#firstCursor,
    };
  }

  #dropFirst(): void {
    this.#characters -= (this.#chunks.shift() as string).length;
    this.#firstCursor++;
  }
}
