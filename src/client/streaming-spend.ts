import type { Connection } from "./connection";
import { type ExportQuery, SpendClient } from "./spend";

/** Adds the methods that need a Node.js connection. */
export class StreamingSpendClient extends SpendClient {
  constructor(private readonly streamingConnection: Connection) {
    super(streamingConnection);
  }

  /** Streams a CSV with one row for each call, or for each sum if `by` or `grain` is set. */
  exportCsv(query: ExportQuery = {}): Promise<AsyncIterable<Uint8Array>> {
    return this.streamingConnection.openStream({ method: "GET", path: "/routing-spend/export.csv", query });
  }
}
