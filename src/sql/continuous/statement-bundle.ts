// The bundle of a job that a SQL session submitted. It holds no code. docs/formats.md describes it.
const HEADER = "// millrace statement, format 1\n";

export interface StoredStatement {
  /** As `encodePlan` gives it. */
  plan: string;
  /** The JobManager's own state and configuration, in case a worker shares its machine. */
  privatePaths: string[];
  /** A SELECT that is not continuous takes no checkpoint, and so sends only the rows that its result ends with. */
  final: boolean;
}

export function encodeStatement(statement: StoredStatement): string {
  return HEADER + JSON.stringify(statement);
}

/** Undefined for any other kind of bundle. */
export function decodeStatement(bundle: string): StoredStatement | undefined {
  return bundle.startsWith(HEADER) ? JSON.parse(bundle.slice(HEADER.length)) : undefined;
}
