declare module "trimtab:policy/questions@1.1.0" {
  /** It throws an Error whose `payload` is the host's. */
  export function ask(name: string, documents: readonly string[]): string[];
}
