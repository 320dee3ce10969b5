import { IANAZone } from "luxon";
import { z } from "zod";

export const timeZoneSchema = z
  .string()
  .max(64)
  .refine((timeZone) => IANAZone.isValidZone(timeZone), "must be a time zone such as Europe/Berlin or UTC")
  .transform(
    (timeZone) =>
      // Intl normalizes letter case, but also maps some current names to deprecated aliases.
      [new Intl.DateTimeFormat("en", { timeZone }).resolvedOptions().timeZone].find(
        (resolvedName) => resolvedName.toLowerCase() === timeZone.toLowerCase(),
      ) ?? timeZone,
  );

export function getHostTimeZone(): string {
  return timeZoneSchema.safeParse(new Intl.DateTimeFormat().resolvedOptions().timeZone).data ?? "UTC";
}
