import { z } from "zod";
import { iterateWithYield } from "../lib/iterate-with-yield";

export type ListSchema<Item extends z.ZodTypeAny> = z.ZodType<z.output<Item>[], z.ZodTypeDef, z.input<Item>[]>;

/** `ZodArray` validates every item and creates an issue for each invalid one, which takes seconds for a large body. */
class FailFastArray<Item extends z.ZodTypeAny> extends z.ZodArray<Item> {
  constructor(
    definition: z.ZodArrayDef<Item>,
    private readonly hasLargeItems: boolean,
  ) {
    super(definition);
  }

  override _parse(input: z.ParseInput): z.ParseReturnType<z.output<Item>[]> {
    const { ctx: context } = this._processInputParams(input);
    const values: unknown = context.data;
    const { minLength, maxLength } = this._def;
    if (!Array.isArray(values) || values.length < minLength!.value) return super._parse(input);
    if (values.length > maxLength!.value) {
      z.addIssueToContext(context, { code: "custom", message: maxLength!.message });
      return z.INVALID;
    }
    if (context.common.async) return this.parseItemsWithYield(values, context);

    const items: z.output<Item>[] = [];
    for (const [index, data] of values.entries()) {
      const result = this.element._parseSync({ data, path: [...context.path, index], parent: context });
      if (result.status !== "valid") return z.INVALID;
      items.push(result.value);
    }
    return z.OK(items);
  }

  /** Asynchronous validation is several times slower, so only an item that may itself take long gets it. */
  private async parseItemsWithYield(
    values: unknown[],
    context: z.ParseContext,
  ): z.AsyncParseReturnType<z.output<Item>[]> {
    const parent = { ...context, common: { ...context.common, async: this.hasLargeItems } };
    const items: z.output<Item>[] = [];
    for await (const [index, data] of iterateWithYield(values.entries())) {
      const result = await this.element._parse({ data, path: [...context.path, index], parent });
      if (result.status !== "valid") return z.INVALID;
      items.push(result.value);
    }
    return z.OK(items);
  }
}

/** An array of bounded length, whose validation stops at the first invalid item. */
export function createListSchema<Item extends z.ZodTypeAny>(
  item: Item,
  { min = 0, max, hasLargeItems = false }: { min?: number; max: number; hasLargeItems?: boolean },
): ListSchema<Item> {
  const listSchema = z.array(item).min(min, `length must be at least ${min}`).max(max, `length must be at most ${max}`);
  return new FailFastArray(listSchema._def, hasLargeItems);
}
