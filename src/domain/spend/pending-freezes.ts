import fs from "node:fs";
import path from "node:path";
import { PRIVATE_FILE_MODE } from "../../config/home";
import { syncToDisk } from "../../db/database-copy";
import type { Scope } from "./scope";

export interface PendingFreeze {
  scope: Scope;
  actor: string;
}

const FILE_NAME_PATTERN = /^pending-freeze,([^,]+),([^,]+)$/;

/**
 * The freezes that the database could not store. Each is an empty file whose name holds the data, because a full disk
 * has no free block but still accepts a directory entry.
 */
export class PendingFreezes {
  constructor(private readonly directory: string) {}

  /** Returns whether `freeze` is on disk. */
  trySave(freeze: PendingFreeze): boolean {
    try {
      fs.writeFileSync(this.buildPath(freeze), "", { mode: PRIVATE_FILE_MODE });
      syncToDisk(this.directory);
      return true;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).syscall === undefined) throw error;
      return false;
    }
  }

  list(): PendingFreeze[] {
    return fs.readdirSync(this.directory).flatMap((fileName) => {
      const [scope, actor] = FILE_NAME_PATTERN.exec(fileName)?.slice(1).map(decodeURIComponent) ?? [];
      return actor === undefined ? [] : [{ scope: scope as Scope, actor }];
    });
  }

  delete(freeze: PendingFreeze): void {
    const file = this.buildPath(freeze);
    if (fs.existsSync(file)) fs.rmSync(file, { force: true });
  }

  private buildPath({ scope, actor }: PendingFreeze): string {
    return path.join(this.directory, `pending-freeze,${encodeURIComponent(scope)},${encodeURIComponent(actor)}`);
  }
}
