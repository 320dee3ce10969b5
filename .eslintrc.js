const EMPTY_CATCH_RESTRICTION = {
  selector: "CallExpression[callee.property.name='catch'] > :function > BlockStatement[body.length=0]",
  message: "Handle the expected error and rethrow or report the rest. For a write, use Store.tryWrite.",
};

module.exports = {
  root: true,
  env: { node: true, es2022: true },
  ignorePatterns: ["dist", "node_modules"],
  parser: "@typescript-eslint/parser",
  plugins: ["@typescript-eslint"],
  extends: ["eslint:recommended", "plugin:@typescript-eslint/recommended"],
  rules: {
    "no-restricted-syntax": ["error", EMPTY_CATCH_RESTRICTION],
    eqeqeq: ["error", "always", { null: "ignore" }],
    "@typescript-eslint/no-unused-vars": ["error", { argsIgnorePattern: "^_", ignoreRestSiblings: true }],
  },
  overrides: [
    { files: ["*.js"], rules: { "@typescript-eslint/no-var-requires": "off" } },
    {
      files: ["src/**/*.{ts,tsx}", "jobs/**/*.ts", "bot/**/*.ts"],
      parserOptions: { project: "./tsconfig.json", tsconfigRootDir: __dirname },
      rules: {
        "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
        "@typescript-eslint/no-floating-promises": "error",
      },
    },
    {
      files: ["src/dashboard/**/*.{ts,tsx}"],
      parserOptions: { project: "./src/dashboard/tsconfig.json" },
      rules: {
        "no-restricted-syntax": [
          "error",
          EMPTY_CATCH_RESTRICTION,
          {
            selector:
              ":matches(JSXIdentifier, Identifier)[name=/^(dangerouslySetInnerHTML|innerHTML|outerHTML|insertAdjacentHTML)$/]",
            message: "Render text nodes, so that users' text cannot become markup.",
          },
          {
            selector: "JSXAttribute[name.name='style'] > Literal",
            message: "The content security policy forbids style attributes. Use a class or a style object.",
          },
        ],
      },
    },
  ],
};
