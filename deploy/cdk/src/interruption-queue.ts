import { Duration, aws_events as events, aws_events_targets as targets, aws_sqs as sqs } from "aws-cdk-lib";
import { Construct } from "constructs";

const EVENTS = {
  Health: ["aws.health", "AWS Health Event"],
  Spot: ["aws.ec2", "EC2 Spot Instance Interruption Warning"],
  Rebalance: ["aws.ec2", "EC2 Instance Rebalance Recommendation"],
  StateChange: ["aws.ec2", "EC2 Instance State-change Notification"],
  Reservation: ["aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning"],
} as const;

/** The queue that warns the controller of instances that are about to go, and the rules that fill it. */
export class InterruptionQueue extends Construct {
  readonly queue: sqs.IQueue;

  constructor(scope: Construct, id: string, queueName: string | undefined) {
    super(scope, id);
    this.queue = new sqs.Queue(this, "Queue", {
      queueName,
      // An older warning is of no use.
      retentionPeriod: Duration.minutes(5),
      encryption: sqs.QueueEncryption.SQS_MANAGED,
      enforceSSL: true,
    });
    for (const [name, [source, detailType]] of Object.entries(EVENTS)) {
      new events.Rule(this, name, {
        eventPattern: { source: [source], detailType: [detailType] },
        targets: [new targets.SqsQueue(this.queue)],
      });
    }
  }
}
