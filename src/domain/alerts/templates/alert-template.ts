import type { z } from "zod";
import type { AlertAttachments, RenderedAlert } from "../alert";

export type AlertContent = Omit<RenderedAlert, "kind" | "fields" | keyof AlertAttachments>;

/** A pure function for each alert kind of `Schemas`, from its fields to its text, urgency and buttons. */
export type AlertTemplates<Schemas extends Record<string, z.ZodTypeAny>> = {
  [Kind in keyof Schemas]: (fields: z.infer<Schemas[Kind]>) => AlertContent;
};
