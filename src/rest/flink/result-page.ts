import { parseJson } from "../../formats/json/parse.ts";
import { STRING_TYPE } from "../../schema/types.ts";
import type { Page } from "../../sql/gateway/operation.ts";
import { toText } from "../../sql/results/values.ts";

export type RowFormat = "JSON" | "PLAIN_TEXT";

/** The body of an answer to a fetch. Rows in the JSON format are passed on as the worker wrote them. */
export function pageJson(page: Page, rowFormat: RowFormat, nextResultUri: string): string {
  const head = {
    resultType: page.position === "end" ? "EOS" : "PAYLOAD",
    isQueryResult: page.kind === "query",
    jobID: page.jobId,
    resultKind: page.kind === "none" ? "SUCCESS" : "SUCCESS_WITH_CONTENT",
    nextResultUri: page.position === "end" ? undefined : nextResultUri,
  };
  const rows = rowFormat === "JSON" ? page.rows : asPlainText(page);
  return `${JSON.stringify(head).slice(0, -1)},"results":{"columns":${JSON.stringify(page.columns)},"rowFormat":"${rowFormat}","data":[${rows}]}}`;
}

function asPlainText({ rows, columns }: Page): string {
  return parseJson<{ kind: string; fields: unknown[] }[]>(`[${rows}]`)
    .map(({ kind, fields }) =>
      JSON.stringify({
        kind,
        fields: fields.map((field, at) => toText(field, columns[at]?.logicalType ?? STRING_TYPE, "<NULL>")),
      }),
    )
    .join();
}
