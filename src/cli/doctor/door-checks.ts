import type { Connection } from "../../client/connection";
import type { KeyCheck, KeyChecks, Status } from "../../contracts/status";
import { formatDoorHealth } from "../../domain/spend/door-health-text";
import { createFailure, createPass, createWarning, type Finding } from "./finding";

function convertKeyCheck({ door, keyVariable, outcome, detail }: KeyCheck): Finding {
  switch (outcome) {
    case "accepted":
      return createPass("provider", `Door ${door} accepts a free request with ${keyVariable}.`);
    case "rejected":
      return createFailure(
        "provider",
        `Door ${door} rejects ${keyVariable} (${detail}).`,
        `Correct ${keyVariable} in the worker's .env, then run \`purser reload\`.`,
      );
    case "unreachable":
      return createFailure(
        "provider",
        `The worker cannot reach door ${door} (${detail}).`,
        `Check the network, HTTPS_PROXY and doors.${door}.baseUrl.`,
      );
    case "inconclusive":
      return createWarning(
        "provider",
        `${keyVariable} is not verified: door ${door} answered a free request with ${detail}.`,
        "Make one call through the door, and see its status in `purser calls`.",
      );
  }
}

function checkDoorHealth({ door, health }: Status["doors"][number]): Finding {
  const text = `Door ${door}: ${formatDoorHealth(health)}.`;
  return health.state === "ok"
    ? createPass("health", text)
    : createFailure(
        "health",
        text,
        "See `purser calls` and the provider's status page. One successful call clears this.",
      );
}

/** The worker makes the requests, because its keys and its network are the ones that calls use. */
export async function checkDoors(connection: Connection, { doors }: Status): Promise<Finding[]> {
  const { checks } = await connection.post<KeyChecks>("/key-checks", {});
  return [...checks.map(convertKeyCheck), ...doors.map(checkDoorHealth)];
}
