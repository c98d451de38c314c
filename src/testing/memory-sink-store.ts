// A sink's store for checks, which have no checkpoints.
import { MillraceError } from "../base/errors.ts";
import type { SinkStore } from "../runtime/sink.ts";
import { stored } from "./conformance.ts";

export class MemorySinkStore implements SinkStore {
  readonly #kept = new Map<string, Uint8Array>();
  readonly #amendments = new Map<string, unknown[]>();
  #made = 0;

  async keep(bytes: Uint8Array): Promise<string> {
    const name = `${this.#made++}.kept`;
    this.#kept.set(name, Buffer.from(bytes));
    return name;
  }

  async kept(name: string): Promise<Uint8Array> {
    const bytes = this.#kept.get(name);
    if (bytes) return bytes;
    throw new MillraceError("CHECKPOINT_DAMAGED", { message: `No checkpoint lists the kept file ${name}.` });
  }

  async amend(key: string, value: unknown): Promise<void> {
    this.#amendments.set(key, [...(this.#amendments.get(key) ?? []), stored("BAD_SINK", value, "an amendment")]);
  }

  async amendments(key: string): Promise<unknown[]> {
    return this.#amendments.get(key) ?? [];
  }

  dropKept(): void {
    this.#kept.clear();
  }
}
