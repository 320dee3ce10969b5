import type { RunnerOperation, RunnerResponse, RunnerResult } from "../contracts/flows/steps";
import type { Connection } from "./connection";
import { PurserError } from "./errors";

interface PendingOperation {
  json: string;
  resolve(result: RunnerResult): void;
  reject(error: unknown): void;
}

// The worker's limit.
const MAX_BATCH_OPERATIONS = 16;
// A larger operation is sent alone, so that it delays no heartbeat.
const MAX_BATCH_CHARACTERS = 8 * 1024;

/** Sends the operations of all of a client's runners. Those of one iteration of the event loop share a request. */
export class OperationBatcher {
  private batch: PendingOperation[] = [];
  private batchCharacters = 0;

  constructor(private readonly connection: Connection) {}

  send(operation: RunnerOperation): Promise<RunnerResult> {
    return new Promise((resolve, reject) => {
      const json = JSON.stringify(operation);
      if (json.length > MAX_BATCH_CHARACTERS) return void this.sendBatch([{ json, resolve, reject }]);
      if (this.batch.length === 0) setImmediate(this.flushBatch);
      this.batch.push({ json, resolve, reject });
      this.batchCharacters += json.length;
      if (this.batch.length === MAX_BATCH_OPERATIONS || this.batchCharacters > MAX_BATCH_CHARACTERS) this.flushBatch();
    });
  }

  private readonly flushBatch = (): void => {
    if (this.batch.length > 0) void this.sendBatch(this.batch);
    this.batch = [];
    this.batchCharacters = 0;
  };

  private async sendBatch(batch: PendingOperation[]): Promise<void> {
    const body = Buffer.from(`{"operations":[${batch.map(({ json }) => json).join()}]}`);
    try {
      const { results } = await this.connection.post<RunnerResponse>("/flows/run", body);
      results.forEach((result, index) => {
        if (!("error" in result)) batch[index]!.resolve(result);
        else batch[index]!.reject(new PurserError(result.error, result.message, result.status, result.details));
      });
    } catch (error) {
      if (!(error instanceof PurserError) || error.status !== 422) return batch.forEach(({ reject }) => reject(error));
      // One invalid operation fails its whole request, which must not fail the other flows.
      if (batch.length > 1) return batch.forEach((operation) => void this.sendBatch([operation]));
      const message = error.message.replace(/^operations(\.0\.(flow\.|runner\.|wait\.)?|: )/, "");
      batch[0]!.reject(new PurserError(error.code, message, error.status, error.details));
    }
  }
}
