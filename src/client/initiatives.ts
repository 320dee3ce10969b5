import type {
  DigestItem,
  InitiativeDigest,
  InitiativeFilter,
  InitiativeList,
  InitiativePatch,
  InitiativeRecord,
  NewInitiative,
  PhaseStatus,
} from "../contracts/initiatives/initiative";
import { type BaseConnection, buildPath } from "./base-connection";

/** An initiative's owner can call `get`, `update`, `setPhase` and `advance`. The rest require the admin token. */
export class InitiativesClient {
  constructor(private readonly connection: BaseConnection) {}

  async list(filter: InitiativeFilter = {}): Promise<InitiativeRecord[]> {
    return (await this.connection.get<InitiativeList>("/initiatives", filter)).initiatives;
  }

  async digest(): Promise<DigestItem[]> {
    return (await this.connection.get<InitiativeDigest>("/initiatives/digest")).items;
  }

  get(id: string): Promise<InitiativeRecord> {
    return this.connection.get(buildPath`/initiatives/${id}`);
  }

  create(initiative: NewInitiative): Promise<InitiativeRecord> {
    return this.connection.send({ method: "POST", path: "/initiatives", body: initiative, isIdempotent: false });
  }

  update(id: string, patch: InitiativePatch): Promise<InitiativeRecord> {
    return this.connection.send({ method: "PATCH", path: buildPath`/initiatives/${id}`, body: patch });
  }

  setPhase(id: string, phaseId: string, status: PhaseStatus): Promise<InitiativeRecord> {
    return this.connection.post(buildPath`/initiatives/${id}/phase/${phaseId}`, { status });
  }

  /** Starts the current phase if it is pending. Otherwise finishes it, and starts the next. */
  advance(id: string): Promise<InitiativeRecord> {
    return this.connection.send({ method: "POST", path: buildPath`/initiatives/${id}/advance`, isIdempotent: false });
  }

  remove(id: string): Promise<InitiativeRecord> {
    return this.connection.send({ method: "DELETE", path: buildPath`/initiatives/${id}`, isIdempotent: false });
  }
}
