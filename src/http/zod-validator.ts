import type { FastifySchemaCompiler } from "fastify";
import type { ZodTypeAny } from "zod";

/** fastify-type-provider-zod has one too, but importing it also loads the 36 modules of zod-to-json-schema. */
export const compileZodValidator: FastifySchemaCompiler<ZodTypeAny> =
  ({ schema }) =>
  (data: unknown) => {
    const result = schema.safeParse(data);
    return result.success ? { value: result.data as unknown } : { error: result.error };
  };
