// Follows the lease in the ConfigMap, to tell who leads.
import type { Stop } from "../../base/clock.ts";
import { ignore } from "../../base/deferred.ts";
import type { Scope } from "../../base/scope.ts";
import type { Leader } from "../../protocol/cluster.ts";
import type { ConfigMapClient } from "./client.ts";
import { leaseIn } from "./contents.ts";
import { placeOf } from "./errors.ts";
import type { LeaseHistory } from "./lease-history.ts";
import type { Transactions } from "./transactions.ts";

const FIRST_PAUSE_MS = 10;
const MAX_PAUSE_MS = 1_000;

/** One watch on the server, for as long as anyone in this process wants to know who leads. */
export class LeaderWatch {
  readonly #scope: Scope;
  readonly #client: ConfigMapClient;
  readonly #transactions: Transactions;
  readonly #history: LeaseHistory;
  readonly #watchers = new Set<{ trouble(error: unknown): void }>();
  #following: { scope: Scope; live: boolean } | undefined;

  constructor(scope: Scope, client: ConfigMapClient, transactions: Transactions, history: LeaseHistory) {
    this.#scope = scope;
    this.#client = client;
    this.#transactions = transactions;
    this.#history = history;
  }

  /** Whether changes reach the history without being asked for. */
  get live(): boolean {
    return this.#following?.live ?? false;
  }

  add(listener: (leader: Leader | undefined) => void, trouble: (error: unknown) => void): Stop {
    const scope = this.#scope.child();
    let reported: number | undefined | null = null;
    const report = (): void => {
      const { leader } = this.#history;
      if (leader?.session.epoch === reported) return;
      reported = leader?.session.epoch;
      listener(leader);
    };
    scope.onClose(this.#history.sightings.listen(report));
    scope.after(0, () => this.live && report());

    const watcher = { trouble };
    this.#watchers.add(watcher);
    if (!this.#following) {
      const following = { scope: this.#scope.child(), live: false };
      this.#following = following;
      this.#follow(following).catch(ignore);
    }
    scope.onClose(() => {
      this.#watchers.delete(watcher);
      if (this.#watchers.size > 0) return;
      this.#following?.scope.close();
      this.#following = undefined;
    });
    return () => scope.close();
  }

  /** Follows the ConfigMap. Rejects when its scope closes. */
  async #follow(following: { scope: Scope; live: boolean }): Promise<never> {
    const { scope } = following;
    const place = placeOf(this.#client.target);
    for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, MAX_PAUSE_MS)) {
      let openedAtMs = Infinity;
      try {
        // A watch says nothing about an object that does not exist, so it takes a read to learn that.
        await scope.guard(this.#transactions.run("other", ignore));
        await this.#client.watch(scope, {
          opened: () => {
            following.live = true;
            openedAtMs = scope.clock.monotonic();
            // Wakes the watchers that came after the read.
            this.#history.sightings.notify();
          },
          changed: (object) => this.#history.watched(object.metadata.uid, leaseIn(object, place)),
        });
      } catch (error) {
        scope.throwIfClosed();
        for (const watcher of this.#watchers) watcher.trouble(error);
      }
      following.live = false;
      // Only a watch that lasted counts as a recovery, or a server that ends each at once would be flooded.
      if (scope.clock.monotonic() - openedAtMs >= MAX_PAUSE_MS) pauseMs = FIRST_PAUSE_MS;
      await scope.sleep(pauseMs);
    }
  }
}
