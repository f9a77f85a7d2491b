//! Copies a component with each of its modules rewritten, and adds one more module, which rewinds them all.
//! All that is added comes last, so no existing index moves.

use wasm_encoder::{
    Alias, CanonicalFunctionSection, Component, ComponentAliasSection, ComponentExportKind, ComponentExportSection,
    ComponentSectionId, ComponentTypeSection, ComponentValType, ExportKind, InstanceSection, ModuleArg, ModuleSection,
    PrimitiveValType, RawSection,
};
use wasmparser::{Instance, InstanceSectionReader, Parser, Payload};

use super::rewrite::{self, Place};
use super::routines::{self, MEMORIES, REWIND, SET_POINT};
use super::survey::Survey;
use crate::wasm::fallback::Fallback;

pub fn rewrite(original: &[u8], survey: &Survey<'_>) -> Result<Vec<u8>, Fallback> {
    let (mut component, mut modules, mut depth) = (Component::new(), survey.modules.iter(), 0);
    // The instances that have globals to put back.
    let mut keepers = Vec::new();
    for payload in Parser::new(0).parse_all(original) {
        let payload = payload?;
        match &payload {
            _ if depth > 0 => {}
            Payload::ModuleSection { .. } => {
                let module = modules.next().ok_or(Fallback::Rewrite)?;
                let rewritten = rewrite::rewrite(module, Place::of(module.instance, survey.owner), survey.shadow)?;
                if rewritten.has_globals {
                    keepers.push(module.instance);
                }
                component.section(&RawSection { id: ComponentSectionId::CoreModule.into(), data: &rewritten.bytes });
            }
            Payload::InstanceSection(section) => _ = component.section(&with_memories(section.clone(), survey)?),
            other => {
                if let Some((id, range)) = other.as_section() {
                    component.section(&RawSection { id, data: &original[range] });
                }
            }
        }
        match payload {
            Payload::ModuleSection { .. } | Payload::ComponentSection { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            _ => {}
        }
    }
    add_rewinder(&mut component, survey, &keepers);
    Ok(component.finish())
}

/// Hands the memory and the shadow to each instance that comes after their owner.
fn with_memories(section: InstanceSectionReader<'_>, survey: &Survey<'_>) -> Result<InstanceSection, Fallback> {
    let mut instances = InstanceSection::new();
    for instance in section {
        match instance? {
            Instance::Instantiate { module_index, args } => {
                let mut arguments = Vec::from_iter(args.iter().map(|it| (it.name, ModuleArg::Instance(it.index))));
                if Place::of(survey.modules[module_index as usize].instance, survey.owner) == Place::After {
                    arguments.push((MEMORIES, ModuleArg::Instance(survey.owner)));
                }
                instances.instantiate(module_index, arguments);
            }
            Instance::FromExports(exports) => {
                instances.export_items(exports.iter().map(|it| (it.name, ExportKind::from(it.kind), it.index)));
            }
        }
    }
    Ok(instances)
}

fn add_rewinder(component: &mut Component, survey: &Survey<'_>, keepers: &[u32]) {
    let counts = survey.types();
    let names = Vec::from_iter(keepers.iter().map(u32::to_string));
    component.section(&ModuleSection(&routines::rewinder(survey.shadow, &names)));
    let mut arguments = vec![(MEMORIES, ModuleArg::Instance(survey.owner))];
    arguments.extend(names.iter().zip(keepers).map(|(name, keeper)| (name.as_str(), ModuleArg::Instance(*keeper))));
    component.section(InstanceSection::new().instantiate(counts.module_count(), arguments));

    let (mut aliases, mut types) = (ComponentAliasSection::new(), ComponentTypeSection::new());
    let (mut lifts, mut exports) = (CanonicalFunctionSection::new(), ComponentExportSection::new());
    for (rank, (name, result)) in (0..).zip([(SET_POINT, PrimitiveValType::U32), (REWIND, PrimitiveValType::Bool)]) {
        aliases.alias(Alias::CoreInstanceExport {
            instance: counts.core_instance_count(),
            kind: ExportKind::Func,
            name,
        });
        types.function().params::<_, ComponentValType>([]).result(Some(result.into()));
        lifts.lift(counts.function_count() + rank, counts.component_type_count() + rank, []);
        exports.export(name, ComponentExportKind::Func, counts.component_function_count() + rank, None);
    }
    component.section(&aliases).section(&types).section(&lifts).section(&exports);
}
