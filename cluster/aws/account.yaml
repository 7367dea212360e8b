# What ray_cluster.yaml needs in an AWS account: a registry, and a role each for the head and for the workers.
#   aws cloudformation deploy --stack-name langview --template-file cluster/aws/account.yaml \
#       --capabilities CAPABILITY_NAMED_IAM --parameter-overrides Bucket=BUCKET
# The bucket is not part of the stack, so that deleting the stack leaves the footage and the labels.
AWSTemplateFormatVersion: "2010-09-09"
Description: The registry and the roles of a LangView cluster

Parameters:
  Bucket:
    Type: String
    Description: The bucket that holds the footage and the workspaces
    AllowedPattern: "[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]"

Resources:
  Registry:
    Type: AWS::ECR::Repository
    Properties: {RepositoryName: langview, EmptyOnDelete: true}

  NodePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Use the bucket, pull the image, and read the nodes' keys
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            # Without ListBucket, S3 answers 403 and not 404 for an object that is missing.
            Action: [s3:ListBucket, s3:GetBucketLocation]
            Resource: {Fn::Sub: "arn:${AWS::Partition}:s3:::${Bucket}"}
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource: {Fn::Sub: "arn:${AWS::Partition}:s3:::${Bucket}/*"}
          - Effect: Allow
            Action: [ecr:GetAuthorizationToken]
            Resource: "*"
          - Effect: Allow
            Action: [ecr:BatchCheckLayerAvailability, ecr:BatchGetImage, ecr:GetDownloadUrlForLayer]
            Resource: {Fn::GetAtt: [Registry, Arn]}
          - Effect: Allow
            Action: [ssm:GetParameters]
            Resource: {Fn::Sub: "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/langview/keys"}

  AutoscalerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Launch and end Ray's workers
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [ec2:DescribeInstances, ec2:DescribeInstanceTypes, ec2:RunInstances]
            Resource: "*"
          - Effect: Allow
            Action: [ec2:CreateTags]
            Resource: "*"
            Condition: {StringEquals: {ec2:CreateAction: RunInstances}}
          - Effect: Allow  # Ray's machines, and no others in the account
            Action: [ec2:CreateTags, ec2:TerminateInstances]
            Resource: "*"
            Condition: {"Null": {aws:ResourceTag/ray-cluster-name: "false"}}
          - Effect: Allow  # to launch a machine that has a role; the role that Ray would make lacks this
            Action: [iam:PassRole]
            Resource: {Fn::GetAtt: [WorkerRole, Arn]}
          - Effect: Allow  # an account's first spot machine makes this role
            Action: [iam:CreateServiceLinkedRole]
            Resource: "*"
            Condition: {StringEquals: {iam:AWSServiceName: spot.amazonaws.com}}
          - Effect: Allow  # for `ImageId: resolve:ssm:...`
            Action: [ssm:GetParameters]
            Resource: {Fn::Sub: "arn:${AWS::Partition}:ssm:*::parameter/aws/service/deeplearning/*"}

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [{Ref: NodePolicy}, {Ref: AutoscalerPolicy}]

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [{Ref: NodePolicy}]

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: langview-head, Roles: [{Ref: HeadRole}]}

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: langview-worker, Roles: [{Ref: WorkerRole}]}
