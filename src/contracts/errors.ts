import { z } from "zod";
import { ERROR_STATUS } from "../lib/errors";

export const errorResponseSchema = z
  .object({ error: z.enum(["refused", ...Object.keys(ERROR_STATUS)]), message: z.string() })
  .passthrough()
  .describe("An error. Some codes add fields, such as field, current or retryAfterMs.");
