// Follows the leader's node, to tell who leads.
import { Changes } from "../../base/changes.ts";
import type { Stop } from "../../base/clock.ts";
import { ignore } from "../../base/deferred.ts";
import { retry } from "../../base/retry.ts";
import type { Scope } from "../../base/scope.ts";
import type { Leader } from "../../protocol/cluster.ts";
import { decodeLeader } from "./leader-node.ts";
import { exists, getData, removeWatch, sync } from "./messages.ts";
import type { ZooKeeperSession } from "./session.ts";

interface Watcher {
  listener(leader: Leader | undefined): void;
  trouble(error: unknown): void;
  /** The leader session id that this watcher last heard of. Null before the first report. */
  reported: string | undefined | null;
}

/** Serves any number of listeners from one watch. One read follows another, which keeps the reports in order. */
export class LeaderWatch {
  readonly #zooKeeper: ZooKeeperSession;
  readonly #path: string;
  readonly #watchers = new Set<Watcher>();
  readonly #wake = new Changes();
  #following: Scope | undefined;
  #stale = false;

  constructor(zooKeeper: ZooKeeperSession, path: string) {
    this.#zooKeeper = zooKeeper;
    this.#path = path;
    zooKeeper.watchesEnded.listen(() => this.#refresh());
  }

  add(listener: Watcher["listener"], trouble: Watcher["trouble"]): Stop {
    const watcher: Watcher = { listener, trouble, reported: null };
    this.#watchers.add(watcher);
    this.#refresh();
    if (!this.#following) {
      const scope = this.#zooKeeper.scope.child();
      this.#following = scope;
      scope.spawn(
        () => this.#follow(scope),
        (error) => this.#complain(error),
      );
    }
    return () => {
      if (!this.#watchers.delete(watcher) || this.#watchers.size > 0) return;
      this.#following?.close();
      this.#following = undefined;
      this.#zooKeeper.call(removeWatch(this.#path)).catch(ignore);
    };
  }

  #refresh(): void {
    this.#stale = true;
    this.#wake.notify();
  }

  async #follow(scope: Scope): Promise<void> {
    for (;;) {
      await this.#wake.until(scope, () => this.#stale);
      const leader = await retry(scope, () => this.#read(), { failed: (error) => this.#complain(error) });
      for (const watcher of this.#watchers) {
        scope.throwIfClosed();
        if (watcher.reported === leader?.session.id) continue;
        watcher.reported = leader?.session.id;
        try {
          watcher.listener(leader);
        } catch (error) {
          // The other listeners still depend on this loop.
          watcher.trouble(error);
        }
      }
    }
  }

  async #read(): Promise<Leader | undefined> {
    this.#stale = false;
    // The watch goes first, so that no change falls between the two.
    const [, , node] = await Promise.all([
      this.#zooKeeper.call(sync(this.#path)),
      this.#zooKeeper.call(exists(this.#path, { watch: true })),
      this.#zooKeeper.call(getData(this.#path)),
    ]);
    return node && decodeLeader(this.#path, node.data);
  }

  #complain(error: unknown): void {
    for (const watcher of this.#watchers) watcher.trouble(error);
  }
}
