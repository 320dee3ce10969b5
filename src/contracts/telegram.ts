import { z } from "zod";
import { integerSchema, timestampSchema } from "./common";

export const telegramStatusSchema = z
  .object({
    configured: z.boolean(),
    botUsername: z.string().nullable(),
    paired: z.boolean(),
    pairingOpen: z.boolean(),
    chatId: integerSchema.nullable(),
    /** Telegram user ids. */
    operators: z.array(integerSchema),
    topicId: integerSchema.nullable(),
    problems: z.array(z.object({ problem: z.string(), fix: z.string() })),
  })
  .describe("The bot's configuration and its problems");

export const telegramPairingSchema = z
  .object({ privateUrl: z.string(), groupUrl: z.string(), expiresAt: timestampSchema })
  .describe("Pairing links for a private chat and for a group");

export const testAlertResponseSchema = z.object({ delivered: z.boolean() }).describe("The delivery result");

export type TelegramStatus = z.infer<typeof telegramStatusSchema>;
export type TelegramPairing = z.infer<typeof telegramPairingSchema>;
export type TestAlertResponse = z.infer<typeof testAlertResponseSchema>;
