// The built-in kinds that operators use most. Each name is both a kind and the type of its objects.

import type * as apps from "kubernetes-types/apps/v1.js";
import type * as batch from "kubernetes-types/batch/v1.js";
import type * as core from "kubernetes-types/core/v1.js";
import type * as networking from "kubernetes-types/networking/v1.js";
import type * as policy from "kubernetes-types/policy/v1.js";

import { type Kind, kind } from "./object.ts";

export type ConfigMap = core.ConfigMap;
export const ConfigMap: Kind<ConfigMap> = kind("v1", "ConfigMap");
export type Namespace = core.Namespace;
export const Namespace: Kind<Namespace> = kind("v1", "Namespace");
export type Node = core.Node;
export const Node: Kind<Node> = kind("v1", "Node");
export type PersistentVolume = core.PersistentVolume;
export const PersistentVolume: Kind<PersistentVolume> = kind("v1", "PersistentVolume");
export type PersistentVolumeClaim = core.PersistentVolumeClaim;
export const PersistentVolumeClaim: Kind<PersistentVolumeClaim> = kind("v1", "PersistentVolumeClaim");
export type Pod = core.Pod;
export const Pod: Kind<Pod> = kind("v1", "Pod");
export type Secret = core.Secret;
export const Secret: Kind<Secret> = kind("v1", "Secret");
export type Service = core.Service;
export const Service: Kind<Service> = kind("v1", "Service");
export type ServiceAccount = core.ServiceAccount;
export const ServiceAccount: Kind<ServiceAccount> = kind("v1", "ServiceAccount");

export type DaemonSet = apps.DaemonSet;
export const DaemonSet: Kind<DaemonSet> = kind("apps/v1", "DaemonSet");
export type Deployment = apps.Deployment;
export const Deployment: Kind<Deployment> = kind("apps/v1", "Deployment");
export type ReplicaSet = apps.ReplicaSet;
export const ReplicaSet: Kind<ReplicaSet> = kind("apps/v1", "ReplicaSet");
export type StatefulSet = apps.StatefulSet;
export const StatefulSet: Kind<StatefulSet> = kind("apps/v1", "StatefulSet");

export type CronJob = batch.CronJob;
export const CronJob: Kind<CronJob> = kind("batch/v1", "CronJob");
export type Job = batch.Job;
export const Job: Kind<Job> = kind("batch/v1", "Job");

export type Ingress = networking.Ingress;
export const Ingress: Kind<Ingress> = kind("networking.k8s.io/v1", "Ingress");

export type PodDisruptionBudget = policy.PodDisruptionBudget;
export const PodDisruptionBudget: Kind<PodDisruptionBudget> = kind("policy/v1", "PodDisruptionBudget");
