// Keeps the SQL catalog in LMDB.
import { existsSync } from "node:fs";
import type { RootDatabase } from "lmdb";
import type { Scope } from "../../base/scope.ts";
import { type Access, openWithAccess } from "../../storage/access.ts";
import { storageFailure } from "../../storage/storage.ts";
import type { CatalogStore } from "../stores/catalog-store.ts";

const KEY = "catalog";

/**
 * The SQL catalog without high availability. All processes that start in one folder share it, and the first change
 * creates it.
 */
export class LocalCatalogStore implements CatalogStore {
  readonly #scope: Scope;
  readonly #folder: string;
  readonly #access: Access;
  #db: RootDatabase<string, string> | undefined;

  constructor(scope: Scope, folder: string, access: Access = "owner") {
    this.#access = access;
    this.#scope = scope;
    this.#folder = folder;
  }

  async read(): Promise<string | undefined> {
    if (!this.#db && !existsSync(this.#folder)) return undefined;
    const db = this.#db ?? (await this.#open());
    db.resetReadTxn();
    return db.get(KEY);
  }

  async update(change: (text: string | undefined) => string): Promise<void> {
    const db = await this.#open();
    db.transactionSync(() => void db.putSync(KEY, change(db.get(KEY))));
  }

  async #open(): Promise<RootDatabase<string, string>> {
    const { open } = await import("lmdb");
    this.#scope.throwIfClosed();
    if (this.#db) return this.#db;
    try {
      const db = openWithAccess(this.#folder, this.#access, (mode) =>
        open<string, string>({
          ...mode,
          path: this.#folder,
          noSubdir: false,
          encoding: "string",
          overlappingSync: false,
        }),
      );
      this.#scope.onClose(() => void db.close());
      this.#db = db;
      return db;
    } catch (error) {
      throw storageFailure("open the SQL catalog in", this.#folder, error);
    }
  }
}
