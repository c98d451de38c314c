// Tells a Parquet file's columns from its footer.
import { createHash } from "node:crypto";
import type { FileMetaData, SchemaTree } from "hyparquet";
import { MAX_PRECISION } from "../../schema/types.ts";
import type { Description } from "../format.ts";
import { folderKindsIn } from "./folder-kinds.ts";

export async function describe(metadata: FileMetaData): Promise<Description> {
  const { children } = (await import("hyparquet")).parquetSchema(metadata);
  const namesOf = (columns: SchemaTree[]): string[] => columns.map(({ element }) => element.name);
  return {
    names: namesOf(children),
    signature: createHash("sha256")
      .update(JSON.stringify(metadata.schema.slice(1)))
      .digest("base64"),
    tooWide: namesOf(children.filter(isTooWide)),
    untyped: namesOf(children.filter(({ element }) => element.logical_type?.type === "NULL")),
    folderKinds: folderKindsIn(metadata.key_value_metadata),
  };
}

function isTooWide({ element, children }: SchemaTree): boolean {
  const { precision = 0 } = element.logical_type?.type === "DECIMAL" ? element.logical_type : element;
  return precision > MAX_PRECISION || children.some(isTooWide);
}
