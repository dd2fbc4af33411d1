# The firewall and roles for aws.yaml, in the default VPC. Without them Ray opens ssh to the world
# and gives the head full rights over EC2 and S3. Nothing here is billed.
#   aws cloudformation deploy --stack-name raysearch --template-file clusters/aws-access.yaml \
#     --capabilities CAPABILITY_NAMED_IAM --parameter-overrides Bucket=BUCKET SshFrom=ADDRESS/32
#   aws cloudformation describe-stacks --stack-name raysearch --query 'Stacks[0].Outputs'
AWSTemplateFormatVersion: "2010-09-09"
Description: Firewall and roles for a raysearch cluster

Parameters:
  Bucket:
    Type: String
    Description: Nodes may read and write only below raysearch/ in this bucket
  SshFrom:
    Type: String
    Description: The addresses that may reach ssh, no wider than a /16
    AllowedPattern: '(\d{1,3}\.){3}\d{1,3}/(1[6-9]|2\d|3[0-2])'

Resources:
  Firewall:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: ssh from the operator, and anything between the nodes
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: {Ref: SshFrom}}
  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: {Fn::GetAtt: [Firewall, GroupId]}
      SourceSecurityGroupId: {Fn::GetAtt: [Firewall, GroupId]}
      IpProtocol: "-1"

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: read-runs
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:ListBucket
                Resource: {Fn::Sub: "arn:${AWS::Partition}:s3:::${Bucket}"}
              - Effect: Allow
                Action: s3:GetObject
                Resource: {Fn::Sub: "arn:${AWS::Partition}:s3:::${Bucket}/raysearch/*"}
  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: write-runs
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: s3:ListBucket
                Resource: {Fn::Sub: "arn:${AWS::Partition}:s3:::${Bucket}"}
              - Effect: Allow
                Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
                Resource: {Fn::Sub: "arn:${AWS::Partition}:s3:::${Bucket}/raysearch/*"}
        - PolicyName: manage-workers
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["ec2:Describe*", "ec2:RunInstances"]
                Resource: "*"
              - Effect: Allow
                Action: ec2:CreateTags
                Resource: "*"
                Condition: {StringEquals: {"ec2:CreateAction": RunInstances}}
              - Effect: Allow
                Action: ["ec2:CreateTags", "ec2:TerminateInstances"]
                Resource: "*"
                Condition: {StringEquals: {"aws:ResourceTag/ray-cluster-name": raysearch}}
              - Effect: Allow
                Action: iam:PassRole
                Resource: {Fn::GetAtt: [WorkerRole, Arn]}
              - Effect: Allow
                Action: ssm:GetParameters
                Resource: {Fn::Sub: "arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/canonical/*"}
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: raysearch-head, Roles: [{Ref: HeadRole}]}
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: raysearch-worker, Roles: [{Ref: WorkerRole}]}

Outputs:
  SecurityGroupId:
    Description: Goes in aws.yaml
    Value: {Fn::GetAtt: [Firewall, GroupId]}
